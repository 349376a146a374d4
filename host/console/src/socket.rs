//! The routes that change something or show objects, on a Unix socket in the state directory. Being able
//! to open it is the credential.

use std::{
    fs::{self, DirBuilder, Permissions},
    io::{self, ErrorKind},
    os::{
        fd::AsRawFd,
        unix::fs::{DirBuilderExt, PermissionsExt, symlink},
    },
    path::{self, Path, PathBuf},
    sync::Arc,
};

use axum::{
    Json, Router,
    extract::State,
    routing::{get, post},
};
use reeve_engine::Engine;
use reeve_webhooks::registration::Statuses;
use tokio::net::{UnixListener, UnixStream};

use crate::{request::AdminRequest, setup::Setup, status::Status};

const FILE_NAME: &str = "admin.sock";
/// What fits in a socket's address on every Unix.
const MAX_PATH_BYTES: usize = 103;

/// Dropping it removes the socket.
pub struct AdminSocket(PathBuf);

impl AdminSocket {
    pub async fn start(state: &Path, engine: Arc<Engine>, webhooks: Statuses, setup: Setup) -> io::Result<Self> {
        let path = state.join(FILE_NAME);
        let listener = listen(state)
            .await
            .map_err(|error| io::Error::new(error.kind(), format!("can't listen on {}: {error}", path.display())))?;
        let handle = async |State(engine): State<Arc<Engine>>, Json(request): Json<AdminRequest>| {
            request.carry_out(&engine).await
        };
        let status = async move |State(engine): State<Arc<Engine>>| Json(Status::of(&engine, &webhooks));
        let routes = Router::new()
            .route("/", post(handle))
            .route("/status", get(status))
            .route("/setup", get(Json(setup)))
            .with_state(engine);
        tokio::spawn(axum::serve(listener, routes).into_future());
        Ok(Self(path))
    }

    pub(crate) async fn connect(state: &Path) -> io::Result<UnixStream> {
        UnixStream::connect(ShortPath::to(&state.join(FILE_NAME))?.path()).await
    }
}

impl Drop for AdminSocket {
    fn drop(&mut self) {
        drop(fs::remove_file(&self.0));
    }
}

/// The socket is made in a private folder and then moved, so that it is never open to others.
async fn listen(state: &Path) -> io::Result<UnixListener> {
    if AdminSocket::connect(state).await.is_ok() {
        return Err(io::Error::new(ErrorKind::AddrInUse, "another engine has this state directory"));
    }
    let folder = PrivateFolder::within(state)?;
    let draft = folder.0.join(FILE_NAME);
    let listener = UnixListener::bind(ShortPath::to(&draft)?.path())?;
    fs::set_permissions(&draft, Permissions::from_mode(0o600))?;
    fs::rename(draft, state.join(FILE_NAME))?;
    Ok(listener)
}

/// Dropping it removes it.
struct PrivateFolder(PathBuf);

impl PrivateFolder {
    fn within(parent: &Path) -> io::Result<Self> {
        let path = parent.join(format!(".reeve-{:08x}", fastrand::u32(..)));
        DirBuilder::new().mode(0o700).create(&path).map(|()| Self(path))
    }
}

impl Drop for PrivateFolder {
    fn drop(&mut self) {
        drop(fs::remove_dir_all(&self.0));
    }
}

/// A path to a socket that is short enough to be its address.
enum ShortPath {
    Direct(PathBuf),
    /// Through a descriptor of the socket's folder, which needs no writable place.
    Descriptor(fs::File),
    /// Through a link to that folder, where there is no `/proc`.
    Link(PrivateFolder),
}

impl ShortPath {
    fn to(socket: &Path) -> io::Result<Self> {
        let Some(folder) = socket.parent().filter(|_| socket.as_os_str().len() > MAX_PATH_BYTES) else {
            return Ok(Self::Direct(socket.to_owned()));
        };
        if Path::new("/proc/self/fd").is_dir() {
            return fs::File::open(folder).map(Self::Descriptor);
        }
        let private = PrivateFolder::within(Path::new("/tmp"))?;
        symlink(path::absolute(folder)?, private.0.join("state")).map(|()| Self::Link(private))
    }

    fn path(&self) -> PathBuf {
        match self {
            Self::Direct(path) => path.clone(),
            Self::Descriptor(folder) => format!("/proc/self/fd/{}/{FILE_NAME}", folder.as_raw_fd()).into(),
            Self::Link(private) => private.0.join("state").join(FILE_NAME),
        }
    }
}
