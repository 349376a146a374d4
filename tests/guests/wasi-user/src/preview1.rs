//! Calls of WASI preview 1, as a `wasm32-wasip1` build would make them. Errors are `errno` values.
//!
//! Each passes pointers to live locals, of the sizes that WASI gives.

pub(crate) const STDOUT: u32 = 1;
pub(crate) const STDERR: u32 = 2;
pub(crate) const WALL_CLOCK: u32 = 0;
pub(crate) const MONOTONIC_CLOCK: u32 = 1;
const STDIN: u32 = 0;
const FIRST_PREOPEN: u32 = 3;

#[repr(C)]
struct Buffer(*const u8, usize);

#[link(wasm_import_module = "wasi_snapshot_preview1")]
unsafe extern "C" {
    fn fd_write(fd: u32, buffers: &Buffer, count: usize, written: &mut usize) -> u32;
    fn fd_read(fd: u32, buffers: &Buffer, count: usize, read: &mut usize) -> u32;
    fn clock_time_get(clock: u32, precision: u64, time: &mut u64) -> u32;
    fn random_get(bytes: &mut [u8; 8], length: usize) -> u32;
    fn poll_oneoff(subscription: &[u64; 6], event: &mut [u64; 4], count: usize, events: &mut usize) -> u32;
    fn environ_sizes_get(count: &mut usize, bytes: &mut usize) -> u32;
    fn args_sizes_get(count: &mut usize, bytes: &mut usize) -> u32;
    fn proc_exit(status: u32) -> !;
    fn path_open(
        directory: u32,
        lookup_flags: u32,
        path: *const u8,
        length: usize,
        open_flags: u32,
        rights: u64,
        inherited_rights: u64,
        fd_flags: u32,
        fd: &mut u32,
    ) -> u32;
}

/// Runs a call that leaves its result behind a pointer.
fn call<T: Default>(function: impl FnOnce(&mut T) -> u32) -> Result<T, u32> {
    let mut result = T::default();
    match function(&mut result) {
        0 => Ok(result),
        errno => Err(errno),
    }
}

/// The pieces are small, so that they split lines and characters.
pub(crate) fn write_in_pieces(fd: u32, bytes: &[u8]) -> Result<usize, u32> {
    let write =
        |piece: &[u8]| call(|written| unsafe { fd_write(fd, &Buffer(piece.as_ptr(), piece.len()), 1, written) });
    bytes.chunks(3).map(write).sum()
}

pub(crate) fn read_stdin() -> Result<usize, u32> {
    let mut bytes = [0; 16];
    call(|read| unsafe { fd_read(STDIN, &Buffer(bytes.as_mut_ptr(), bytes.len()), 1, read) })
}

/// In nanoseconds.
pub(crate) fn time(clock: u32) -> u64 {
    call(|time| unsafe { clock_time_get(clock, 1, time) }).expect("a clock")
}

pub(crate) fn random() -> u64 {
    u64::from_le_bytes(call(|bytes| unsafe { random_get(bytes, 8) }).expect("randomness"))
}

/// Returns how many events ended the sleep.
pub(crate) fn sleep(nanoseconds: u64) -> Result<usize, u32> {
    // User data, the tag for a clock, which clock, the timeout, its precision, and flags.
    let subscription = [0, 0, MONOTONIC_CLOCK.into(), nanoseconds, 0, 0];
    call(|events| unsafe { poll_oneoff(&subscription, &mut [0; 4], 1, events) })
}

pub(crate) fn open(path: &[u8]) -> Result<u32, u32> {
    call(|fd| unsafe { path_open(FIRST_PREOPEN, 0, path.as_ptr(), path.len(), 0, u64::MAX, 0, 0, fd) })
}

pub(crate) fn count_variables_and_arguments() -> [Result<usize, u32>; 2] {
    [call(|count| unsafe { environ_sizes_get(count, &mut 0) }), call(|count| unsafe { args_sizes_get(count, &mut 0) })]
}

pub(crate) fn exit() -> ! {
    unsafe { proc_exit(0) }
}
