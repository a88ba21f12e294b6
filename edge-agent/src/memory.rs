//! Keeps the agent small. Most of its memory is code, and half of that is for starting up and connecting.

use std::{env, fs, ops::Range, sync::LazyLock};

use rustix::mm::{Advice, madvise};

/// The parts of the binary that have never been writable. Later read-only ones were, for the loader.
static CODE: LazyLock<Vec<Range<usize>>> = LazyLock::new(|| {
    let (maps, program) =
        (fs::read_to_string("/proc/self/maps").unwrap_or_default(), env::current_exe().ok());
    let is_ours = |line: &&str| {
        program.as_ref().and_then(|program| program.to_str()).is_some_and(|program| line.ends_with(program))
    };
    let range = |line: &str| {
        let mut addresses = line.split([' ', '-']).map_while(|word| usize::from_str_radix(word, 16).ok());
        Some(addresses.next()?..addresses.next()?)
    };
    maps.lines()
        .filter(is_ours)
        .filter(|line| line.contains(" r-xp ") || line.contains(" r--p 00000000 "))
        .filter_map(range)
        .collect()
});

/// Gives back all pages of code. What is needed again comes back from the page cache. A failure costs only memory.
pub fn release_code() {
    for range in CODE.iter() {
        // SAFETY: the file has all that these pages hold.
        #[allow(unsafe_code)]
        let _ = unsafe { madvise(range.start as *mut _, range.len(), Advice::LinuxDontNeed) };
    }
}

/// The Kafka client's threads would each have a heap of their own.
pub fn use_one_heap() {
    // SAFETY: it only changes a setting of the allocator.
    #[cfg(target_env = "gnu")]
    #[allow(unsafe_code)]
    let _ = unsafe { libc::mallopt(libc::M_ARENA_MAX, 1) };
}

/// `scripts/build-edge` gives it to the Kafka client in place of OpenSSL's `RAND_priv_bytes`, which would bring a
/// megabyte of code into memory for each new thread's seed. It returns 1 for success.
#[cfg(feature = "static")]
#[allow(unsafe_code)]
#[unsafe(no_mangle)]
unsafe extern "C" fn ebbway_random_bytes(buffer: *mut u8, length: std::ffi::c_int) -> std::ffi::c_int {
    // SAFETY: the caller gives a buffer of that length.
    (unsafe { libc::getrandom(buffer.cast(), length as usize, 0) } == length as isize).into()
}
