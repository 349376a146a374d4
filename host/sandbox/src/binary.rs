//! Tells what a plugin file holds, and makes a component of it.

use std::borrow::Cow;

use sha2::{Digest, Sha256};
use wasi_preview1_component_adapter_provider::{
    WASI_SNAPSHOT_PREVIEW1_ADAPTER_NAME as PREVIEW1, WASI_SNAPSHOT_PREVIEW1_REACTOR_ADAPTER as PREVIEW1_ADAPTER,
};
use wit_component::ComponentEncoder;

use crate::{LoadError, call::excerpt};

const WASM_MAGIC: &[u8] = b"\0asm";
/// wasmtime writes compiled code as ELF on every platform.
const ELF_MAGIC: &[u8] = b"\x7fELF";
const CORE_MODULE_HEADER: &[u8] = b"\0asm\x01\0\0\0";
const IMPORT_SECTION: u8 = 2;
const EXPORT_SECTION: u8 = 7;

/// `sha256:` and the bytes' digest in hex.
pub fn digest(bytes: &[u8]) -> String {
    format!("sha256:{}", hex::encode(Sha256::digest(bytes)))
}

/// The bytes themselves if they are a component, or a component around them if they are a core module.
pub(crate) fn component(bytes: &[u8]) -> Result<Cow<'_, [u8]>, LoadError> {
    let imports = section(bytes, IMPORT_SECTION)?;
    if bytes.starts_with(CORE_MODULE_HEADER) { wrap(bytes, imports).map(Cow::Owned) } else { Ok(Cow::Borrowed(bytes)) }
}

/// Whether it is a core module that has the hook `prepare`.
pub(crate) fn is_core_module_with_prepare(bytes: &[u8]) -> bool {
    let has_hook = |exports| contains(exports, "reeve:plugin/prepare@");
    bytes.starts_with(CORE_MODULE_HEADER) && section(bytes, EXPORT_SECTION).is_ok_and(has_hook)
}

/// Refuses what is not a whole WebAssembly file, at little cost.
pub(crate) fn check(bytes: &[u8]) -> Result<(), LoadError> {
    section(bytes, IMPORT_SECTION).map(drop)
}

/// Empty if there is no such section. The whole file is checked on the way.
fn section(bytes: &[u8], wanted: u8) -> Result<&[u8], LoadError> {
    if bytes.is_empty() {
        return Err(LoadError::Empty);
    }
    if bytes.starts_with(ELF_MAGIC) {
        return Err(LoadError::Precompiled);
    }
    if !bytes.starts_with(WASM_MAGIC) && !WASM_MAGIC.starts_with(bytes) {
        return Err(LoadError::NotWasm);
    }

    let mut rest = bytes.get(CORE_MODULE_HEADER.len()..).ok_or(LoadError::Truncated)?;
    let mut found: &[u8] = &[];
    while let Some(&id) = rest.split_off_first() {
        let contents = take_section(&mut rest).ok_or(LoadError::Truncated)?;
        if id == wanted {
            found = contents;
        }
    }
    Ok(found)
}

/// Modules and components frame a section alike: its length in LEB128, then its contents. Walking
/// the frames is what tells a file that is cut short from one that is wrong; a parser calls both invalid.
fn take_section<'a>(rest: &mut &'a [u8]) -> Option<&'a [u8]> {
    let mut length = 0;
    for shift in [0, 7, 14, 21, 28] {
        let byte = *rest.split_off_first()?;
        length |= usize::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            break;
        }
    }
    rest.split_off(..length)
}

/// Follows the WIT that wit-bindgen left in the module's custom sections.
fn wrap(module: &[u8], imports: &[u8]) -> Result<Vec<u8>, LoadError> {
    let imports_preview1 = contains(imports, PREVIEW1);
    ComponentEncoder::default()
        // The compiler validates the result anyway.
        .validate(false)
        .module(module)
        .and_then(|encoder| if imports_preview1 { encoder.adapter(PREVIEW1, PREVIEW1_ADAPTER) } else { Ok(encoder) })
        .and_then(|mut encoder| encoder.encode())
        .map_err(|error| LoadError::CoreModule(excerpt(format!("{error:#}"))))
}

fn contains(section: &[u8], name: &str) -> bool {
    section.windows(name.len()).any(|bytes| bytes == name.as_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hook_prepare_is_found_among_the_exports_of_a_core_module() {
        let exporting = |hook| format!(r#"(func (export "reeve:plugin/{hook}@1.0.0#{hook}"))"#);
        let has_it = |text: String| is_core_module_with_prepare(&wat::parse_str(text).unwrap());
        assert!(has_it(format!("(module {} {})", exporting("admit"), exporting("prepare"))));
        assert!(!has_it(format!("(module {})", exporting("admit"))));
        assert!(!has_it(format!("(component (core module {}))", exporting("prepare"))));
    }
}
