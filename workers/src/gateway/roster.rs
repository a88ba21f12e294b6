//! Which terminals may connect, and with which codes. All gateways apply the same log, so its order settles any race.

use anyhow::{Result, anyhow};
use ebbway_crds::{Enrolment, Terminals};
use ebbway_jt808::{Terminal, message::Refusal};
use foldhash::{HashMap, HashSet};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

/// With open enrolment anyone can add to it.
const MAX_TERMINALS: usize = 20_000_000;
/// A terminal's code is not replaced sooner, which bounds what a stranger can write to the log.
const RENEWAL_S: u32 = 5;

/// The first half of a code's SHA-256. A code has 80 random bits, so it needs no salt.
type CodeHash = [u8; 16];

/// A line of JSON in the log. The tag of an entry is its version.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(tag = "v1", rename_all = "camelCase")]
pub enum Entry {
    Enrol {
        terminal: Terminal,
    },
    Remove {
        terminal: Terminal,
    },
    /// Its code is void, and it may register again.
    Reset {
        terminal: Terminal,
    },
    Issued {
        terminal: Terminal,
        #[serde(with = "hex::serde::no_prefix")]
        code: CodeHash,
        at: u32,
        /// It replaces even a code that has been used.
        overrides: bool,
    },
    Used {
        terminal: Terminal,
        #[serde(with = "hex::serde::no_prefix")]
        code: CodeHash,
    },
}

#[derive(Clone, Copy, Default)]
struct Standing {
    is_enrolled: bool,
    is_used: bool,
    code: Option<CodeHash>,
    issued_at: u32,
}

pub struct Roster {
    enrolment: Enrolment,
    listed: HashSet<Terminal>,
    known: HashMap<Terminal, Standing>,
}

fn hash(code: &[u8]) -> CodeHash {
    std::array::from_fn({
        let digest = Sha256::digest(code);
        move |index| digest[index]
    })
}

/// Sixteen letters and digits, as terminals keep it as text.
pub fn new_code() -> Result<[u8; 16]> {
    let mut code = [0; 16];
    getrandom::fill(&mut code).map_err(|error| anyhow!("there are no random numbers: {error}"))?;
    Ok(code.map(|byte| b"0123456789ABCDEFGHJKMNPQRSTVWXYZ"[usize::from(byte % 32)]))
}

impl Roster {
    pub fn new(spec: &Terminals) -> Self {
        Self {
            enrolment: spec.enrolment,
            listed: spec.enrolled.iter().filter_map(|number| number.parse().ok()).collect(),
            known: HashMap::default(),
        }
    }

    /// Returns the terminal whose connection must end. An entry that is written twice changes nothing.
    pub fn apply(&mut self, entry: &Entry) -> Option<Terminal> {
        match *entry {
            Entry::Enrol { terminal } => self.known.entry(terminal).or_default().is_enrolled = true,
            Entry::Remove { terminal } => return self.known.remove(&terminal).map(|_| terminal),
            Entry::Reset { terminal } => {
                let standing = self.known.get_mut(&terminal)?;
                *standing = Standing { is_enrolled: standing.is_enrolled, ..Standing::default() };
                return Some(terminal);
            }
            Entry::Issued { terminal, code, at, overrides } => {
                let standing = self.known.entry(terminal).or_default();
                if standing.code != Some(code) && (overrides || !standing.is_used) {
                    *standing = Standing { is_used: false, code: Some(code), issued_at: at, ..*standing };
                    return Some(terminal);
                }
            }
            Entry::Used { terminal, code } => {
                self.known.get_mut(&terminal).filter(|standing| standing.code == Some(code))?.is_used = true
            }
        }
        None
    }

    fn standing(&self, terminal: Terminal) -> Option<Standing> {
        let standing = self.known.get(&terminal).copied();
        let is_open =
            self.enrolment == Enrolment::Open && (standing.is_some() || self.known.len() < MAX_TERMINALS);
        Some(standing.unwrap_or_default())
            .filter(|standing| standing.is_enrolled || is_open || self.listed.contains(&terminal))
    }

    /// The entry that gives a terminal this code. `None` if it must ask again later.
    pub fn register(&self, terminal: Terminal, code: &[u8], now_s: u32) -> Result<Option<Entry>, Refusal> {
        let (standing, overrides) =
            (self.standing(terminal).ok_or(Refusal::Unknown)?, self.enrolment != Enrolment::Once);
        if standing.is_used && !overrides {
            return Err(Refusal::Taken);
        }
        Ok((standing.issued_at.abs_diff(now_s) >= RENEWAL_S).then(|| Entry::Issued {
            terminal,
            code: hash(code),
            at: now_s,
            overrides,
        }))
    }

    /// `None` for a wrong code. At a code's first use, it gives the entry that says so.
    pub fn check(&self, terminal: Terminal, code: &[u8]) -> Option<Option<Entry>> {
        let code = hash(code);
        let standing = self.standing(terminal).filter(|standing| standing.code == Some(code))?;
        Some((!standing.is_used).then_some(Entry::Used { terminal, code }))
    }
}
