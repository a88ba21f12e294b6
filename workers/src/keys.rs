//! Keys as users write them, in the API and on the command line alike.

use ebbway_crds::{Format, StreamTopologySpec};
use ebbway_jt808::Terminal;
use ebbway_records::canonical_key;

/// Where all vehicles are terminals, their numbers may be written without leading zeros.
pub fn vehicle_key(topology: &StreamTopologySpec, text: &str) -> String {
    let key = canonical_key(text);
    let mut sources = topology.sources.iter().filter(|source| source.position.is_some()).peekable();
    let are_terminals = sources.peek().is_some() && sources.all(|source| source.format == Format::Jt808);
    match key.parse::<Terminal>() {
        Ok(terminal) if are_terminals => terminal.to_string(),
        _ => key.into(),
    }
}
