//! New folders, each of which builds and passes its own cases as it is.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::Path,
};

use crate::{Error, Language, Project, javascript, python, sdk};

/// A crate of the same name would clash with these, or hide them.
const TAKEN: [&str; 8] = ["alloc", "core", "proc-macro", "reeve-contract", "reeve-core", "reeve-sdk", "serde", "std"];

/// Named for its hook.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Template {
    Admit,
    Authorize,
    Reconcile,
}

/// The file of a folder of templates/ that is this template's.
macro_rules! part {
    ($template:expr, $folder:literal, $extension:literal) => {
        match $template {
            Template::Admit => include_str!(concat!("../templates/", $folder, "/admit.", $extension)),
            Template::Authorize => include_str!(concat!("../templates/", $folder, "/authorize.", $extension)),
            Template::Reconcile => include_str!(concat!("../templates/", $folder, "/reconcile.", $extension)),
        }
    };
}

/// Makes the folder `name` in `parent`, whole or not at all.
pub fn create(parent: &Path, name: &str, language: Language, template: Template) -> Result<Project, Error> {
    check_name(name)?;
    let directory = parent.join(name);
    if directory.symlink_metadata().is_ok() {
        return Err(Error::Exists(directory));
    }
    let mut draft = tempfile::Builder::new();
    draft.prefix(".reeve-").permissions(Permissions::from_mode(0o777));
    let draft = draft.tempdir_in(Path::new(".").join(parent)).map_err(Error::writing(&directory))?;
    for (file, text) in files(name, language, template) {
        let path = draft.path().join(&file);
        let written = path.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&path, text));
        written.map_err(Error::writing(&directory.join(file)))?;
    }
    sdk::write(draft.path(), language)?;
    // A rename replaces nothing but an empty folder.
    fs::rename(draft.path(), &directory).map_err(Error::writing(&directory))?;
    Ok(Project { directory, name: name.to_owned(), language })
}

/// Narrower than what the engine takes, since Cargo, npm and pip must all take it too.
fn check_name(name: &str) -> Result<(), Error> {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    let is_word = name.starts_with(|c: char| c.is_ascii_lowercase()) && !name.ends_with('-');
    if name.len() > 63 || !is_word || !name.chars().all(is_plain) {
        return Err(Error::BadName(name.to_owned()));
    }
    if TAKEN.contains(&name) { Err(Error::TakenName(name.to_owned())) } else { Ok(()) }
}

fn files(name: &str, language: Language, template: Template) -> Vec<(String, String)> {
    let (source, manifest, [componentizer, types], ignored, extra) = match language {
        Language::Rust => (
            part!(template, "rust", "rs"),
            include_str!("../templates/rust/manifest.toml"),
            [String::new(), String::new()],
            "/target/",
            // The versions that the SDK was tested with. The first build drops those that it does not need.
            Some(("Cargo.lock", include_str!("../../../../Cargo.lock"))),
        ),
        Language::JavaScript => (
            part!(template, "js", "js"),
            include_str!("../templates/js/manifest.json"),
            [javascript::version(), javascript::types_version()],
            "/node_modules/",
            Some(("jsconfig.json", include_str!("../templates/js/jsconfig.json"))),
        ),
        Language::Python => (
            part!(template, "python", "py"),
            include_str!("../templates/python/manifest.toml"),
            [python::version(), python::types_version()].map(str::to_owned),
            "/.venv/\n__pycache__/",
            None,
        ),
    };
    let fill = |text: &str| {
        text.replace("{{name}}", name)
            .replace("{{source}}", language.source())
            .replace("{{componentizer}}", &componentizer)
            .replace("{{types}}", &types)
    };
    let mut files = vec![
        (language.source().into(), source.into()),
        (language.manifest().into(), fill(manifest)),
        (format!("{name}.yaml"), part!(template, "configs", "yaml").into()),
        ("cases/examples.yaml".into(), part!(template, "cases", "yaml").into()),
        ("README.md".into(), fill(include_str!("../templates/readme.md"))),
        (".gitignore".into(), format!("/.reeve/\n/{name}.wasm\n{ignored}\n")),
    ];
    files.extend(extra.map(|(file, text)| (file.into(), text.into())));
    files
}
