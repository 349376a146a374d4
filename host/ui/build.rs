//! Lists the files of `page/`, so that each is in the binary under its own path.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
};

/// Files of any other type, such as a linter's settings, are left out.
const TYPES: [(&str, &str); 6] = [
    ("html", "text/html; charset=utf-8"),
    ("js", "text/javascript; charset=utf-8"),
    ("css", "text/css; charset=utf-8"),
    ("svg", "image/svg+xml"),
    ("png", "image/png"),
    ("woff2", "font/woff2"),
];

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=page");
    let (mut files, mut table) = (Vec::new(), String::new());
    find(Path::new("page"), &mut files)?;
    files.sort();
    for file in files {
        let is_its_own = |(ending, _): &(&str, &str)| file.extension().is_some_and(|own| own == *ending);
        let Some((_, media_type)) = TYPES.into_iter().find(is_its_own) else { continue };
        let path = format!("/{}", file.strip_prefix("page")?.display());
        let bytes = format!(r#"include_bytes!(concat!(env!("CARGO_MANIFEST_DIR"), "/page", {path:?}))"#);
        table += &format!("File {{ path: {path:?}, media_type: {media_type:?}, bytes: {bytes} }},\n");
    }
    Ok(fs::write(PathBuf::from(env::var("OUT_DIR")?).join("files.rs"), format!("&[{table}]"))?)
}

fn find(folder: &Path, files: &mut Vec<PathBuf>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() { find(&path, files)? } else { files.push(path) }
    }
    Ok(())
}
