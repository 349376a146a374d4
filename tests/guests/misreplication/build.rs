//! Copies the source of `secret-replication`, with the mistake made in it.

use std::{env, fs, io, path::PathBuf};

const SOURCE: &str = "../../../plugins/secret-replication/src";
const RIGHT: &str = "&& !any_matches(&self.exclude";
const WRONG: &str = "&& any_matches(&self.exclude";

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed={SOURCE}");
    let (out, mut mistakes) = (PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default()), 0);
    for entry in fs::read_dir(SOURCE)? {
        let entry = entry?;
        if entry.file_type()?.is_file() {
            let text = fs::read_to_string(entry.path())?;
            mistakes += text.matches(RIGHT).count();
            // An included file can have no inner comments, and the tests would rightly fail.
            let text = text.replace(RIGHT, WRONG).replace("//!", "//").replace("#[cfg(test)]\nmod tests;", "");
            fs::write(out.join(entry.file_name()), text)?;
        }
    }
    assert_eq!(mistakes, 1, "secret-replication no longer has exactly one `{RIGHT}`");
    Ok(())
}
