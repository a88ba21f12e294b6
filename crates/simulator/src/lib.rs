//! A rental fleet and a plant, each the same for the same seed.
//!
//! Each vehicle lives in a city, drives between random places in and around it, and sends a fix
//! every 5 to 8 s while its engine runs.

mod activity;
mod city;
mod fleet;
mod plant;
mod rota;

pub use city::Region;
pub use fleet::{Fleet, Report};
pub use plant::{Plant, Reading};
use rand::SeedableRng;
use rand_pcg::Pcg64Mcg;
pub use rota::Rota;

/// An independent generator for each numbered thing, so that none depends on how many others there are.
fn generator(seed: u64, purpose: u8, number: u32) -> Pcg64Mcg {
    Pcg64Mcg::seed_from_u64(
        seed.wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ (u64::from(purpose) << 32 | u64::from(number)),
    )
}
