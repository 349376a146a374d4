use wasmtime::{
    Engine, OptLevel, Store,
    component::{Component, Linker},
};
use wasmtime_environ::obj::{ELF_WASM_DATA, ELF_WASMTIME_TRAPS};

use super::{Parts, artifact::with_state, elf};
use crate::engine::{Allocation, config, precompile};

const PAGE: usize = 1 << 16;
/// What the second memory has at address 0.
const NEIGHBOUR: u8 = 77;

/// A component with the state of two modules, in the order in which a nested one comes first.
#[derive(Clone)]
struct Guest {
    pages: usize,
    global: i32,
    segments: Vec<(usize, Vec<u8>)>,
}

impl Guest {
    fn new(pages: usize, global: i32, segments: &[(usize, &str)]) -> Self {
        Self { pages, global, segments: segments.iter().map(|(at, text)| (*at, text.as_bytes().to_vec())).collect() }
    }

    fn wasm(&self) -> Vec<u8> {
        let Self { pages, global, segments } = self;
        let segment = |(address, bytes): &(usize, Vec<u8>)| {
            let text: String = bytes.iter().map(|byte| format!("\\{byte:02x}")).collect();
            format!(r#"(data (i32.const {address}) "{text}")"#)
        };
        let data: String = segments.iter().map(segment).collect();
        let lift = |name| {
            format!(r#"(func (export "{name}") (param "at" u32) (result s32) (canon lift (core func ${name} "read")))"#)
        };
        let text = format!(
            r#"(component
                (component (core module (global (mut i32) (i32.const 5))))
                (core module $first
                    (memory {pages})
                    (global i64 (i64.const 1)) (global $counter (mut i32) (i32.const {global}))
                    (func (export "read") (param i32) (result i32)
                        (if (i32.eq (local.get 0) (i32.const -1)) (then (return (global.get $counter))))
                        (if (i32.eq (local.get 0) (i32.const -2)) (then (return (memory.size))))
                        (i32.load8_u (local.get 0)))
                    {data})
                (core module $second
                    (memory 1) (data (i32.const 0) "\{NEIGHBOUR:02x}")
                    (func (export "read") (param i32) (result i32) (i32.load8_u (local.get 0))))
                (core instance $first (instantiate $first))
                (core instance $second (instantiate $second))
                {} {})"#,
            lift("first"),
            lift("second")
        );
        wat::parse_str(text).unwrap()
    }

    fn compiled(&self) -> Vec<u8> {
        precompile(&self.wasm(), Allocation::Pooled, None).unwrap().code
    }

    fn reusing(&self, earlier: &Self, its_code: Vec<u8>) -> Option<Vec<u8>> {
        let wasm = self.wasm();
        let parts = Parts::of(&wasm).unwrap();
        assert_eq!(parts.fingerprint, Parts::of(&earlier.wasm()).unwrap().fingerprint);
        with_state(its_code, &parts)
    }

    /// Runs the code, and checks its state at every address that matters to either guest.
    fn assert_is_state_of(&self, engine: &Engine, code: &[u8], earlier: &Self) {
        // SAFETY: this is what is being tested.
        #[expect(unsafe_code)]
        let component = unsafe { Component::deserialize(engine, code) }.unwrap();
        let mut store = Store::new(engine, ());
        store.set_epoch_deadline(1 << 32);
        let instance = Linker::new(engine).instantiate(&mut store, &component).unwrap();
        let mut read = |name: &str, address: u32| {
            let function = instance.get_typed_func::<(u32,), (i32,)>(&mut store, name).unwrap();
            function.call(&mut store, (address,)).map(|(value,)| value).ok()
        };
        assert_eq!(read("first", u32::MAX), Some(self.global));
        assert_eq!(read("first", u32::MAX - 1), Some(self.pages as i32));
        assert_eq!(read("second", 0), Some(NEIGHBOUR.into()));

        let mut memory = vec![0; self.pages * PAGE];
        self.segments.iter().for_each(|(at, bytes)| memory[*at..at + bytes.len()].copy_from_slice(bytes));
        for (address, bytes) in self.segments.iter().chain(&earlier.segments) {
            for (address, expected) in memory.iter().enumerate().skip(*address).take(bytes.len() + 1) {
                assert_eq!(read("first", address as u32), Some((*expected).into()), "at {address}");
            }
        }
        assert_eq!(read("first", memory.len() as u32), None);
    }
}

#[test]
fn reused_code_is_what_wasmtime_would_have_made() {
    let earlier = Guest::new(3, 1, &[(PAGE, "a secret of the earlier plugin"), (2 * PAGE - 3, "end")]);
    // wasmtime notes where each function is in the file, for backtraces. So only files of one size give the same bytes.
    let same_layout = Guest::new(4, 2, &[(PAGE + 9, "the words of the later version"), (2 * PAGE - 9, "\0!\0")]);
    assert!(same_layout.reusing(&earlier, earlier.compiled()).unwrap() == same_layout.compiled());

    let grown = Guest::new(300, i32::MIN, &[(PAGE, "more"), (3 * PAGE - 3, "end")]);
    let (reused, compiled) = (grown.reusing(&earlier, earlier.compiled()).unwrap(), grown.compiled());
    for name in [ELF_WASM_DATA, ELF_WASMTIME_TRAPS, ".text"] {
        assert!(elf::section(&reused, name).unwrap() == elf::section(&compiled, name).unwrap(), "{name}");
    }
}

#[test]
fn code_is_not_reused_for_a_state_that_it_does_not_suit() {
    let earlier = Guest::new(3, 1, &[(2 * PAGE, "data")]);
    let sparse = Guest::new(1000, 1, &[(0, "a"), (999 * PAGE, "z")]);
    for (earlier, later) in [
        (&earlier, Guest::new(2, 1, &[(PAGE, "\0")])),
        (&earlier, Guest::new(3, 1, &[(2 * PAGE - 1, "data")])),
        (&earlier, Guest::new(1000, 1, &[(999 * PAGE, "far")])),
        (&Guest::new(3, 1, &[(2 * PAGE, "")]), earlier.clone()),
        (&sparse, Guest::new(1000, 1, &[(0, "b"), (999 * PAGE, "y")])),
    ] {
        assert!(later.reusing(earlier, earlier.compiled()).is_none(), "{:?}", later.segments);
    }
}

#[test]
fn the_editing_was_checked_against_this_release_of_wasmtime() {
    // Before raising this, read where the new compiler uses data, a memory's first size and a global's first value.
    assert!(wasmtime_environ::VERSION.starts_with("48."));
    assert_eq!(include_str!("../../../../Cargo.lock").matches(r#"name = "wasmtime-environ""#).count(), 1);
}

#[test]
fn after_any_series_of_edits_an_instance_starts_from_its_own_state_alone() {
    for allocation in [Allocation::Pooled, Allocation::OnDemand] {
        for level in [OptLevel::None, OptLevel::Speed] {
            let mut config = config(allocation);
            config.cranelift_opt_level(level).allocation_strategy(wasmtime::InstanceAllocationStrategy::OnDemand);
            check_series_of_edits(&Engine::new(&config).unwrap());
        }
    }
}

fn check_series_of_edits(engine: &Engine) {
    let compiled = |guest: &Guest| engine.precompile_component(&guest.wasm()).unwrap();
    let mut random = fastrand::Rng::with_seed(22);
    let mut earlier = Guest::new(2, 0, &[(PAGE / 2, "first"), (2 * PAGE - 4, "last")]);
    let (mut code, mut reuses) = (compiled(&earlier), 0);
    for _ in 0..60 {
        let pages = (earlier.pages + random.usize(..5) / 2).saturating_sub(random.usize(..6) / 5).max(1);
        let segment = |_| {
            let bytes: Vec<_> = (0..random.usize(..6)).map(|_| random.u8(..3)).collect();
            let near = random.usize(..=pages * 2) * PAGE / 2;
            ((near + random.usize(..8)).saturating_sub(4).min(pages * PAGE - bytes.len()), bytes)
        };
        let segments = (0..6).map(segment).collect();
        let later = Guest { pages, segments, global: random.i32(..) >> random.u32(..32) };
        let reused = later.reusing(&earlier, code);
        reuses += usize::from(reused.is_some());
        code = reused.unwrap_or_else(|| compiled(&later));
        later.assert_is_state_of(engine, &code, &earlier);
        earlier = later;
    }
    assert!(reuses >= 20, "{reuses}");
}

const MODULE: &str = r#"
    (memory 2 9) (table 1 funcref) (elem (i32.const 0) 0)
    (global (mut i32) (i32.const 11)) (global i32 (i32.const 12)) (global (mut i64) (i64.const 13))
    (func (export "f") (result i32) (i32.const 14))
    (data (i32.const 100) "text")"#;

fn is_alike_with(old: &str, new: &str) -> bool {
    assert!(MODULE.contains(old), "{old}");
    let fingerprint = |module: &str| {
        Parts::of(&wat::parse_str(format!("(component (core module {module}))")).unwrap()).unwrap().fingerprint
    };
    fingerprint(MODULE) == fingerprint(&MODULE.replace(old, new))
}

#[test]
fn the_first_state_and_idle_custom_sections_are_not_in_the_fingerprint() {
    for (old, new) in [
        ("\"text\"", "\"a longer text\""),
        ("(i32.const 100) \"text\"", "(i32.const 7) \"a\") (data (i32.const 131071) \"b\""),
        ("i32.const 11", "i32.const -123456789"),
        ("memory 2", "memory 9"),
        ("(memory", "(@custom \"built-at\" \"noon\") (memory"),
    ] {
        assert!(is_alike_with(old, new), "{new}");
    }
}

#[test]
fn all_else_is_in_it_and_so_is_a_state_that_is_not_valid() {
    for (old, new) in [
        ("i32.const 14", "i32.const 15"),
        ("i32.const 12", "i32.const 15"),
        ("i64.const 13", "i64.const 15"),
        ("(mut i32) (i32.const 11)", "i32 (i32.const 11)"),
        ("(i32.const 11)", "(i64.const 11)"),
        ("(i32.const 11)", "(i32.add (i32.const 5) (i32.const 6))"),
        ("memory 2 9", "memory 2 8"),
        ("memory 2 9", "memory 2"),
        ("memory 2 9", "memory 10 9"),
        ("memory 2 9", "memory 2 9 shared"),
        ("(memory 2 9)", "(memory 2 9) (memory 1)"),
        ("table 1", "table 2"),
        ("(elem (i32.const 0) 0)", "(elem (i32.const 0))"),
        ("\"f\"", "\"g\""),
        ("(func", "(func $named"),
        ("(i32.const 100)", ""),
        ("(i32.const 100)", "(global.get 1)"),
        ("(i32.const 100)", "(i32.const 131069)"),
        ("(i32.const 100)", "(i32.const -1)"),
        ("(data (i32.const 100) \"text\")", ""),
        ("(data", ") (core module (data"),
    ] {
        assert!(!is_alike_with(old, new), "{old} to {new}");
    }
}

#[test]
fn a_module_with_a_wrong_count_of_segments_has_none() {
    let with_data =
        |data: &str| wat::parse_str(format!("(module (memory 1) (func data.drop 0) {data})").as_str()).unwrap();
    let one = with_data(r#"(data (i32.const 0) "a")"#);
    let mut two = with_data(r#"(data (i32.const 0) "a") (data (i32.const 1) "b")"#);
    let data_count = two.windows(3).position(|bytes| bytes == [12, 1, 2]).unwrap();
    two[data_count + 2] = 1;
    assert!(Parts::of(&one).is_some() && Parts::of(&two).is_none());
}
