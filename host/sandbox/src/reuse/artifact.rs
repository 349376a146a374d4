//! Writes a component's state into what wasmtime made of another with the same fingerprint.
//!
//! wasmtime has no API for this, so it uses the types in which wasmtime describes its output. It changes three
//! things that the compiler stores as data: the memory's image, its size, and the values of mutable globals. The
//! tests compare the result with wasmtime's own.

use wasmtime_environ::{
    DefinedGlobalIndex, GlobalConstValue, MemoryIndex, MemoryInitialization, Module, StaticModuleIndex,
    component::ComponentArtifacts,
    obj::{ELF_WASM_DATA, ELF_WASMTIME_INFO},
};

use super::{Parts, elf, parts::State};

const PAGE_BYTES: usize = 1 << 16;

/// None if the state does not suit the earlier code, which is seldom.
pub(super) fn with_state(mut code: Vec<u8>, parts: &Parts) -> Option<Vec<u8>> {
    let info = elf::section(&code, ELF_WASMTIME_INFO)?;
    let mut artifacts: ComponentArtifacts = postcard::from_bytes(info).ok()?;
    // The format names no fields, so this shows that these types are the ones that wrote it.
    if postcard::to_allocvec(&artifacts).ok()? != info {
        return None;
    }
    let mut data = elf::section(&code, ELF_WASM_DATA)?.to_vec();
    for (index, state) in (0..).map(StaticModuleIndex::from_u32).zip(&parts.states) {
        let module = &mut artifacts.static_modules.get_mut(index)?.module;
        set_globals(module, state)?;
        if let Some(pages) = state.pages {
            set_pages(module, pages)?;
        }
        if let Some(segments) = &state.segments {
            set_image(&mut artifacts, index, segments, &mut data)?;
        }
    }
    elf::replace_section(&mut code, ELF_WASM_DATA, &data)?;
    elf::replace_section(&mut code, ELF_WASMTIME_INFO, &postcard::to_allocvec(&artifacts).ok()?)?;
    Some(code)
}

fn set_globals(module: &mut Module, state: &State) -> Option<()> {
    for &(position, value) in &state.globals {
        let (values, global) = (&mut module.global_initializers, DefinedGlobalIndex::from_u32(position));
        let found = values.binary_search_by_key(&global, |(global, _)| *global).ok()?;
        values[found].1 = GlobalConstValue::I32(value);
    }
    Some(())
}

/// The code checks no address that is within the size that it was compiled for. So that size may only grow.
fn set_pages(module: &mut Module, pages: u64) -> Option<()> {
    if module.num_imported_memories > 0 {
        return None;
    }
    let limits = &mut module.memories.get_mut(MemoryIndex::from_u32(0))?.limits;
    (limits.min <= pages).then(|| limits.min = pages)
}

/// `data` has the images of all the modules, one after another.
fn set_image(
    artifacts: &mut ComponentArtifacts,
    index: StaticModuleIndex,
    segments: &[(usize, &[u8])],
    data: &mut Vec<u8>,
) -> Option<()> {
    let module = &artifacts.static_modules[index].module;
    // Otherwise the addresses are in the code.
    let MemoryInitialization::Static { map } = &module.memory_initialization else { return None };
    let (start, image_index) = (*map.get(MemoryIndex::from_u32(0))?)?;
    let old = &module.runtime_data[image_index];
    let old = old.start as usize..old.end as usize;
    let image = image(segments, usize::try_from(start).ok()?, old.len())?;

    let growth = u32::try_from(image.len() - old.len()).ok()?;
    let later = artifacts.static_modules.values_mut().flat_map(|it| it.module.runtime_data.values_mut());
    for range in later.filter(|range| range.start as usize >= old.end) {
        *range = range.start.checked_add(growth)?..range.end.checked_add(growth)?;
    }
    let range = &mut artifacts.static_modules[index].module.runtime_data[image_index];
    range.end = range.end.checked_add(growth)?;
    data.splice(old, image);
    Some(())
}

/// The memory from `start` on. That address is in the code, so there must be only zeros before it.
fn image(segments: &[(usize, &[u8])], start: usize, old_bytes: usize) -> Option<Vec<u8>> {
    let end_of = |&(address, bytes): &(usize, &[u8])| Some(address + bytes.iter().rposition(|byte| *byte != 0)? + 1);
    let end = segments.iter().filter_map(end_of).max().unwrap_or(0);
    let size = if end <= start + old_bytes { old_bytes } else { end.next_multiple_of(PAGE_BYTES) - start };
    // A few bytes at a high address must not make an image of gigabytes.
    if size > old_bytes * 2 + PAGE_BYTES {
        return None;
    }
    let mut image = vec![0; size];
    for &(address, bytes) in segments {
        let (before, bytes) = bytes.split_at(start.saturating_sub(address).min(bytes.len()));
        if before.iter().any(|byte| *byte != 0) {
            return None;
        }
        let place = &mut image[address.saturating_sub(start).min(size)..];
        let fitting = bytes.len().min(place.len());
        place[..fitting].copy_from_slice(&bytes[..fitting]);
    }
    Some(image)
}
