//! Gives back the pages of code that only starting up needs. They would be half of the agent's memory.

use std::{env, fs};

use rustix::mm::{Advice, madvise};

/// What is needed again comes back from the page cache. A failure costs only memory.
pub fn release_code() {
    let (Ok(maps), Ok(program)) = (fs::read_to_string("/proc/self/maps"), env::current_exe()) else { return };
    for line in maps.lines().filter(|line| program.to_str().is_some_and(|program| line.ends_with(program))) {
        let mut words = line.split([' ', '-']).map(|word| usize::from_str_radix(word, 16));
        // Later read-only parts have been written to by the loader.
        if let (Some(Ok(start)), Some(Ok(end))) = (words.next(), words.next())
            && (line.contains(" r-xp ") || line.contains(" r--p 00000000 "))
        {
            // SAFETY: these pages have never been writable, so the file has all that they hold.
            #[allow(unsafe_code)]
            let _ = unsafe { madvise(start as *mut _, end - start, Advice::LinuxDontNeed) };
        }
    }
}
