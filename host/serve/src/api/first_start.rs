//! What an installation starts with: the token key, the first user, and the plugins' first objects.
//!
//! A note in etcd records each, so that one which was deleted on purpose does not come back.

use std::{collections::BTreeSet, io::ErrorKind, path::PathBuf, sync::Arc, time::Duration};

use reeve_contract::{API, FIRST_USER, Kind};
use reeve_sources::registry::{Path, Registry, Transaction, USERS, creation_timestamp};
use serde_json::{Value, json};
use tracing::{info, warn};

use super::{Api, Problem, accounts, random_hex};

const RETRY_INTERVAL: Duration = Duration::from_millis(250);

/// The first user.
pub struct Admin {
    pub name: String,
    pub password: Option<String>,
    /// Where a random password is put if none is given.
    pub password_file: PathBuf,
}

/// Goes on for as long as the process, since a plugin may be dropped in at any time.
pub(super) async fn keep(api: Arc<Api>) {
    let mut changes = api.engine.decisions().changes();
    let (mut done, mut is_started, mut last_fault) = (BTreeSet::new(), false, None);
    loop {
        let fault = prepare(&api, &mut done).await.err().map(|problem| problem.detail);
        if let Some(fault) = fault.as_ref().filter(|_| fault != last_fault) {
            warn!("the object API can't make its first objects: {fault}");
        }
        let loading = api.engine.decisions().panel().check(None).err().map(|why| why.to_string());
        is_started |= fault.is_none() && loading.is_none() && !changes.has_changed().unwrap_or(false);
        let reason = fault.as_deref().or(loading.as_deref()).unwrap_or("its plugins are loading");
        api.engine.hold_readiness((!is_started).then(|| format!("the object API is starting: {reason}")));
        if fault.is_some() {
            tokio::time::sleep(RETRY_INTERVAL).await;
            changes.mark_unchanged();
        } else if changes.changed().await.is_err() {
            return;
        }
        last_fault = fault;
    }
}

async fn prepare(api: &Api, done: &mut BTreeSet<Path>) -> Result<(), Problem> {
    api.accounts.load_key(api).await?;
    let path = Path::new(USERS, None, &api.options.admin.name).map_err(Problem::invalid)?;
    if !done.contains(&path) {
        create_admin(api, &path).await?;
        done.insert(path);
    }
    for (kind, path, body) in first_objects(api) {
        if !done.contains(&path) {
            if let Some(transaction) = begin(api.registry(), &path).await? {
                transaction.put_object(&kind.name, &path, body).commit().await?;
                info!("created {path}");
            }
            done.insert(path);
        }
    }
    Ok(())
}

/// A transaction that is to create the object, unless that was done before or it is there.
async fn begin<'a>(registry: &'a Registry, path: &Path) -> Result<Option<Transaction<'a>>, Problem> {
    let note = format!("first/{path}");
    if registry.note(&note).await?.is_some() {
        return Ok(None);
    }
    let transaction = registry.transaction().expect_no_note(&note).put_note(&note, json!({}));
    if registry.get(path).await?.is_none() {
        return Ok(Some(transaction.expect(path, None)));
    }
    transaction.commit().await?;
    Ok(None)
}

async fn create_admin(api: &Api, path: &Path) -> Result<(), Problem> {
    let Admin { name, password, password_file } = &api.options.admin;
    let Some(transaction) = begin(api.registry(), path).await? else { return Ok(()) };
    let chosen = password.clone().map_or_else(|| kept_password(password_file), Ok)?;
    let user = accounts::new_user(api, name, None, chosen).await?;
    match transaction.put(path, &user).commit().await {
        Ok(_) if password.is_some() => info!("created the user {name}"),
        Ok(_) => info!("created the user {name}, whose password is in {}", password_file.display()),
        Err(failure) => {
            // Another replica was first, so the password in our file is nobody's.
            if failure.code == reeve_contract::Code::Stale && password.is_none() {
                drop(std::fs::remove_file(password_file));
            }
            return Err(failure.into());
        }
    }
    Ok(())
}

/// The file is written before the user, so that no crash leaves a password that nobody knows.
fn kept_password(file: &std::path::Path) -> Result<String, Problem> {
    let fault = |cause: &dyn std::fmt::Display| Problem::unavailable(format!("{}: {cause}", file.display()));
    match std::fs::read(file) {
        Ok(bytes) => {
            let text = reeve_formats::decode(&bytes).map_err(|error| fault(&error))?;
            let password = text.trim_end_matches(['\r', '\n']);
            accounts::check_password(password).map(|()| password.to_owned()).map_err(|why| fault(&why))
        }
        Err(error) if error.kind() == ErrorKind::NotFound => {
            let password = random_hex::<16>()?;
            let written = reeve_formats::write_atomically(file, format!("{password}\n").as_bytes(), 0o600);
            written.map(|()| password).map_err(|error| fault(&format_args!("{error}; or set REEVE_ADMIN_PASSWORD")))
        }
        Err(error) => Err(fault(&error)),
    }
}

fn first_objects(api: &Api) -> Vec<(Kind, Path, serde_json::Map<String, Value>)> {
    let mut found = Vec::new();
    for (plugin, rights) in api.engine.decisions().panel().enforcing() {
        for mut object in rights.powers().serves().first_objects.iter().cloned() {
            name_first_user(&mut object, &api.options.admin.name);
            object["metadata"]["creation_timestamp"] = creation_timestamp();
            let kind = Kind::parse(API, object["kind"].as_str().unwrap_or_default());
            let [namespace, name] = ["namespace", "name"].map(|field| object["metadata"][field].as_str());
            let target = kind.at(namespace.unwrap_or_default(), name.unwrap_or_default());
            let path = Path::of(&target).ok().filter(|path| path.is_for_plugins() && rights.may_create(&target));
            match (path, object) {
                (Some(path), Value::Object(body)) => found.push((kind, path, body)),
                _ => warn!(%plugin, "it may not create its first object {target}"),
            }
        }
    }
    found
}

fn name_first_user(value: &mut Value, name: &str) {
    match value {
        Value::String(text) if text == FIRST_USER => name.clone_into(text),
        Value::Array(items) => items.iter_mut().for_each(|item| name_first_user(item, name)),
        Value::Object(fields) => fields.values_mut().for_each(|field| name_first_user(field, name)),
        _ => {}
    }
}
