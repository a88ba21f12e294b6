use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// A terminal's number, which is the same in the short header and the long one. Its digits may be hexadecimal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct Terminal(pub(crate) [u8; 10]);

impl Terminal {
    /// Twelve digits, or as many more as it needs.
    pub fn spell(self, buffer: &mut [u8; 20]) -> &str {
        _ = hex::encode_to_slice(self.0, buffer);
        let zeros = buffer[..8].iter().take_while(|&&digit| digit == b'0').count();
        str::from_utf8(&buffer[zeros..]).unwrap_or_default()
    }
}

impl fmt::Display for Terminal {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.spell(&mut [0; 20]))
    }
}

impl FromStr for Terminal {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        ebbway_crds::terminal_number(text).map(Self)
    }
}

impl TryFrom<String> for Terminal {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<Terminal> for String {
    fn from(terminal: Terminal) -> Self {
        terminal.to_string()
    }
}
