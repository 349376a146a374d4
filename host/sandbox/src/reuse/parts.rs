//! Splits a component into what its machine code depends on, and the state that its instances start from.

use sha2::{Digest, Sha256};
use wasmparser::{
    ConstExpr, DataKind, DataSectionReader, Encoding, GlobalSectionReader, MemorySectionReader, MemoryType, Operator,
    Parser, Payload, ValType,
};

/// The validator's limit. It never sees a module whose code is reused.
const MAX_SEGMENTS: u32 = 100_000;
const MAX_PAGES: u64 = 1 << 16;

/// The SHA-256 of everything in a component but its [`State`]s, and the custom sections that wasmtime ignores.
pub(crate) type Fingerprint = [u8; 32];

pub(crate) struct Parts<'a> {
    pub(crate) fingerprint: Fingerprint,
    /// One for each core module, in the order of the file, which is how wasmtime numbers them.
    pub(super) states: Vec<State<'a>>,
}

/// What the fingerprint leaves out of one core module.
#[derive(Default)]
pub(super) struct State<'a> {
    /// The first size of its memory, if it defines just one, and an ordinary one.
    pub pages: Option<u64>,
    /// Its data with the addresses, if it has such a memory, and all of the data goes there and fits.
    pub segments: Option<Vec<(usize, &'a [u8])>>,
    /// The first value of each mutable `i32`, by its position among the globals that the module defines. The value
    /// of an immutable one is compiled into the code.
    pub globals: Vec<(u32, i32)>,
}

impl<'a> Parts<'a> {
    /// None if it does not parse.
    pub(crate) fn of(component: &'a [u8]) -> Option<Self> {
        let mut splitter = Splitter { bytes: component, hasher: Sha256::new(), states: Vec::new() };
        for payload in Parser::new(0).parse_all(component) {
            splitter.take(payload.ok()?)?;
        }
        Some(Self { fingerprint: splitter.hasher.finalize().into(), states: splitter.states })
    }
}

/// What a piece of the fingerprint stands for. With a length before each piece, no two components give the same pieces.
enum Piece {
    Header,
    End,
    Section,
    /// A section that is hashed without its part of the state.
    SectionWithState,
    Contents,
    GlobalWithState,
}

struct Splitter<'a> {
    bytes: &'a [u8],
    hasher: Sha256,
    states: Vec<State<'a>>,
}

impl<'a> Splitter<'a> {
    fn take(&mut self, payload: Payload<'a>) -> Option<()> {
        let section = payload.as_section();
        let kept = match payload {
            Payload::Version { encoding, range, .. } => {
                if encoding == Encoding::Module {
                    self.states.push(State::default());
                }
                self.hash(Piece::Header, self.bytes.get(range)?);
                return Some(());
            }
            Payload::End(_) => {
                self.hash(Piece::End, &[]);
                return Some(());
            }
            // What these hold comes in payloads of its own.
            Payload::ModuleSection { .. } | Payload::ComponentSection { .. } => Some(Vec::new()),
            Payload::CodeSectionEntry(_) => return Some(()),
            Payload::CustomSection(custom) if !is_read_by_wasmtime(custom.name()) => return Some(()),
            Payload::MemorySection(memories) => self.take_memory(memories),
            Payload::GlobalSection(globals) => Some(self.take_globals(globals).map(|()| Vec::new())?),
            Payload::DataSection(data) => self.take_data(data).map(|()| Vec::new()),
            _ => None,
        };
        let (id, range) = section?;
        self.hash(if kept.is_some() { Piece::SectionWithState } else { Piece::Section }, &[id]);
        self.hash(Piece::Contents, kept.as_deref().or(self.bytes.get(range))?);
        Some(())
    }

    /// Returns the rest of the memory's type.
    fn take_memory(&mut self, memories: MemorySectionReader) -> Option<Vec<u8>> {
        let memories: Vec<_> = memories.into_iter().collect::<Result<_, _>>().ok()?;
        let [MemoryType { memory64: false, shared: false, page_size_log2: None, initial, maximum }] = memories[..]
        else {
            return None;
        };
        if initial > maximum.unwrap_or(MAX_PAGES).min(MAX_PAGES) {
            return None;
        }
        self.states.last_mut()?.pages = Some(initial);
        Some(maximum.into_iter().flat_map(u64::to_le_bytes).collect())
    }

    fn take_globals(&mut self, globals: GlobalSectionReader) -> Option<()> {
        for (position, global) in (0..).zip(globals.into_iter_with_offsets()) {
            let (start, global) = global.ok()?;
            let value_at = global.init_expr.get_binary_reader().range();
            match constant(&global.init_expr).filter(|_| global.ty.mutable && global.ty.content_type == ValType::I32) {
                Some(value) => {
                    self.states.last_mut()?.globals.push((position, value));
                    self.hash(Piece::GlobalWithState, self.bytes.get(start..value_at.start)?);
                }
                None => self.hash(Piece::Contents, self.bytes.get(start..value_at.end)?),
            }
        }
        Some(())
    }

    fn take_data(&mut self, data: DataSectionReader<'a>) -> Option<()> {
        let state = self.states.last_mut()?;
        let memory_bytes = usize::try_from(state.pages? << 16).ok()?;
        if data.count() > MAX_SEGMENTS {
            return None;
        }
        let segments = data.into_iter().map(|segment| {
            let segment = segment.ok()?;
            let DataKind::Active { memory_index: 0, offset_expr } = segment.kind else { return None };
            let address = constant(&offset_expr)?.cast_unsigned() as usize;
            (address + segment.data.len() <= memory_bytes).then_some((address, segment.data))
        });
        state.segments = Some(segments.collect::<Option<_>>()?);
        Some(())
    }

    fn hash(&mut self, piece: Piece, bytes: &[u8]) {
        self.hasher.update([piece as u8]);
        self.hasher.update((bytes.len() as u64).to_le_bytes());
        self.hasher.update(bytes);
    }
}

fn is_read_by_wasmtime(custom_section: &str) -> bool {
    ["name", "webidl-bindings", "wasm-interface-types"].contains(&custom_section)
        || custom_section.starts_with("metadata.code.")
}

/// The value of an expression that is one `i32.const`.
fn constant(expression: &ConstExpr) -> Option<i32> {
    let mut operators = expression.get_operators_reader();
    match (operators.read().ok()?, operators.read().ok()?) {
        (Operator::I32Const { value }, Operator::End) => Some(value),
        _ => None,
    }
}
