//! Gives back the pages of code that are not in use. Those of starting up and connecting are half of the binary.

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

/// What is needed again comes back from the page cache. A failure costs only memory.
pub fn release_code() {
    for range in CODE.iter() {
        // SAFETY: the file has all that these pages hold.
        #[allow(unsafe_code)]
        let _ = unsafe { madvise(range.start as *mut _, range.len(), Advice::LinuxDontNeed) };
    }
}
