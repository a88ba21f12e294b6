//! Fuzzes the target that `FUZZ` names, with its seeds in the folder `CORPUS`. `make fuzz` builds it with coverage.

#![no_main]

use std::{env, fs, path::PathBuf, sync::LazyLock};

use ebbway_fuzz::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let target = TARGETS
        .iter()
        .find(|target| env::var("FUZZ").is_ok_and(|name| name == target.name))
        .expect("FUZZ names no target");
    for (folder, (number, seed)) in
        env::var_os("CORPUS").map(PathBuf::from).iter().cycle().zip((target.seeds)().iter().enumerate())
    {
        fs::write(folder.join(format!("seed-{number}")), seed).unwrap();
    }
    target
});

libfuzzer_sys::fuzz_target!(init: { LazyLock::force(&TARGET); }, |bytes: &[u8]| (TARGET.exercise)(bytes));
