//! Reads and replaces the sections of the ELF file that holds compiled code.

use std::ops::Range;

use wasmtime_environ::object::{
    NativeEndian, Object, ObjectSection,
    elf::{FileHeader64, SectionHeader64},
    pod,
    read::elf::ElfFile64,
};

/// Of the tables that follow the sections.
const ALIGNMENT: usize = 8;

pub(super) fn section<'a>(file: &'a [u8], name: &str) -> Option<&'a [u8]> {
    file.get(find(file, name)?.1)
}

/// What follows the section moves, if it needs more room. A section that is mapped must grow by whole pages.
pub(super) fn replace_section(file: &mut Vec<u8>, name: &str, contents: &[u8]) -> Option<()> {
    let (index, old) = find(file, name)?;
    let growth = contents.len().saturating_sub(old.len()).next_multiple_of(ALIGNMENT);
    let moved = |offset: u64| if offset >= old.end as u64 { offset + growth as u64 } else { offset };
    file.splice(old.end..old.end, vec![0; growth]);
    let (used, spare) = file[old.start..old.end + growth].split_at_mut(contents.len());
    used.copy_from_slice(contents);
    spare.fill(0);

    let (header, _) = pod::from_bytes_mut::<FileHeader64<NativeEndian>>(file).ok()?;
    let (table, count) = (moved(header.e_shoff.get(NativeEndian)), header.e_shnum.get(NativeEndian));
    header.e_shoff.set(NativeEndian, table);
    let table = file.get_mut(usize::try_from(table).ok()?..)?;
    let (sections, _) = pod::slice_from_bytes_mut::<SectionHeader64<NativeEndian>>(table, count.into()).ok()?;
    for (position, section) in sections.iter_mut().enumerate() {
        if position == index {
            section.sh_size.set(NativeEndian, contents.len() as u64);
        } else {
            section.sh_offset.set(NativeEndian, moved(section.sh_offset.get(NativeEndian)));
        }
    }
    Some(())
}

/// Its position among the sections, and its place in the file.
fn find(file: &[u8], name: &str) -> Option<(usize, Range<usize>)> {
    let elf = ElfFile64::<NativeEndian>::parse(file).ok()?;
    let section = elf.section_by_name(name)?;
    let (start, size) = section.file_range()?;
    Some((section.index().0, usize::try_from(start).ok()?..usize::try_from(start + size).ok()?))
}
