use std::{fs, os::unix::fs::symlink, path::Path, process::Command, sync::Arc};

use reeve_formats::{Folder, ReadError};
use tempfile::tempdir;

fn folder(path: &Path, recursive: bool) -> Folder {
    Folder::new(path.into(), recursive, |name| name.ends_with(".yaml").then_some(8))
}

fn write(root: &Path, path: &str, content: &str) {
    fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
    fs::write(root.join(path), content).unwrap();
}

fn scan(folder: &mut Folder) -> Vec<String> {
    let show = |(path, content): (String, Result<Arc<[u8]>, ReadError>)| match content {
        Ok(bytes) => format!("{path}={}", String::from_utf8_lossy(&bytes)),
        Err(why) => format!("{path}: {why}"),
    };
    folder.scan().unwrap().into_iter().map(show).collect()
}

#[test]
fn only_wanted_names_are_read() {
    let root = tempdir().unwrap();
    for path in ["a.yaml", "b.txt", ".c.yaml", ".git/d.yaml", "sub/e.yaml", "sub/target/f.yaml"] {
        write(root.path(), path, "x");
    }
    assert_eq!(scan(&mut folder(root.path(), false)), ["a.yaml=x"]);
    let skipping = || scan(&mut folder(root.path(), true).skipping(&[("target", "Cargo.toml")]));
    assert_eq!(skipping(), ["a.yaml=x", "sub/e.yaml=x", "sub/target/f.yaml=x"]);
    write(root.path(), "sub/Cargo.toml", "x");
    assert_eq!(skipping(), ["a.yaml=x", "sub/e.yaml=x"]);
}

#[test]
fn the_same_content_is_the_same_arc_and_a_quick_change_of_equal_size_is_seen() {
    let root = tempdir().unwrap();
    let mut folder = folder(root.path(), false);
    let mut save = |content| {
        write(root.path(), "a.yaml", content);
        folder.scan().unwrap()["a.yaml"].clone().unwrap()
    };
    assert!(Arc::ptr_eq(&save("one"), &save("one")));
    assert_eq!(*save("two"), *b"two");
}

#[test]
fn a_large_file_that_grows_shrinks_or_changes_at_its_end_is_read_whole() {
    let root = tempdir().unwrap();
    let (mut folder, start) = (Folder::new(root.path().into(), false, |_| Some(1 << 20)), "x".repeat(100_000));
    for end in ["a", "ab", "a", "b", ""] {
        write(root.path(), "a.yaml", &format!("{start}{end}"));
        let content = folder.scan().unwrap().remove("a.yaml").unwrap().unwrap();
        assert_eq!(*content, *format!("{start}{end}").as_bytes());
    }
}

#[test]
fn a_config_map_swap_is_followed() {
    let root = tempdir().unwrap();
    let publish = |version: &str| {
        write(root.path(), &format!("..{version}/a.yaml"), version);
        write(root.path(), &format!("..{version}/sub/b.yaml"), version);
        symlink(format!("..{version}"), root.path().join("..data_tmp")).unwrap();
        fs::rename(root.path().join("..data_tmp"), root.path().join("..data")).unwrap();
    };
    symlink("..data/a.yaml", root.path().join("a.yaml")).unwrap();
    symlink("..data/sub", root.path().join("sub")).unwrap();
    let mut folder = folder(root.path(), true);
    publish("1");
    assert_eq!(scan(&mut folder), ["a.yaml=1", "sub/b.yaml=1"]);
    publish("2");
    assert_eq!(scan(&mut folder), ["a.yaml=2", "sub/b.yaml=2"]);
}

#[test]
fn each_unreadable_file_says_why_and_stops_no_other() {
    let outer = tempdir().unwrap();
    let root = outer.path().join("root");
    write(outer.path(), "outside/x.yaml", "x");
    write(&root, "full.yaml", "12345678");
    write(&root, "large.yaml", "123456789");
    let links = [("nowhere", "dangling.yaml"), ("loop.yaml", "loop.yaml"), (".", "self")];
    for (target, link) in links.into_iter().chain([("../outside/x.yaml", "out.yaml"), ("../outside", "team")]) {
        symlink(target, root.join(link)).unwrap();
    }
    assert!(Command::new("mkfifo").arg(root.join("pipe.yaml")).status().unwrap().success());
    let expected = [
        "dangling.yaml: a link to nothing",
        "full.yaml=12345678",
        "large.yaml: too large: 9 bytes, and the limit is 8",
        "loop.yaml: a loop of links",
        "out.yaml: a link that is absolute or leaves the directory; copy instead",
        "pipe.yaml: not a regular file",
        "team: a link that is absolute or leaves the directory; copy instead",
    ];
    assert_eq!(scan(&mut folder(&root, true)), expected);
}

#[test]
fn a_missing_directory_is_an_error_until_it_is_back() {
    let outer = tempdir().unwrap();
    let mut folder = folder(&outer.path().join("plugins"), false);
    assert!(folder.scan().unwrap_err().to_string().contains("plugins"));
    write(outer.path(), "plugins/a.yaml", "x");
    assert_eq!(scan(&mut folder), ["a.yaml=x"]);
}
