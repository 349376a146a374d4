//! The plugins that this binary carries. They are loaded like anyone's.

pub(crate) struct Bundled {
    pub name: &'static str,
    pub module: &'static [u8],
    pub sidecar: &'static str,
}

macro_rules! bundled {
    ($folder:literal, $name:literal) => {
        Bundled {
            name: $name,
            module: include_bytes!(concat!(env!("OUT_DIR"), "/", $name, ".wasm")),
            sidecar: include_str!(concat!("../../../", $folder, "/", $name, "/", $name, ".yaml")),
        }
    };
}

pub(crate) static PLUGINS: &[Bundled] = &[bundled!("plugins", "secret-replication")];
