//! Polls the registers of a Modbus TCP server.

use std::{collections::BTreeMap, ops::Range};

use anyhow::{Context as _, Result};
use ebbway_crds::{Modbus, NumberKind, Register, RegisterTable};
use serde_json::{Map, Value};
use tokio::time::{MissedTickBehavior, timeout};
use tokio_modbus::{client::Context, prelude::*};

use super::TIMEOUT;
use crate::inbox::Slot;

/// The most registers that one request may ask for.
const MAX_REQUEST: u32 = 125;

/// Registers with no gap between them. A device may refuse a request that covers one.
struct Block<'a> {
    table: RegisterTable,
    addresses: Range<u32>,
    registers: Vec<&'a Register>,
}

fn blocks(spec: &Modbus) -> Vec<Block<'_>> {
    let (mut registers, mut blocks) = (Vec::from_iter(&spec.registers), Vec::<Block>::new());
    registers.sort_by_key(|register| (register.table, register.address));
    for register in registers {
        let (table, start) = (register.table, u32::from(register.address));
        let end = start + u32::from(register.width());
        match blocks.last_mut().filter(|last| {
            last.table == table && start <= last.addresses.end && end - last.addresses.start <= MAX_REQUEST
        }) {
            Some(last) => {
                last.addresses.end = last.addresses.end.max(end);
                last.registers.push(register);
            }
            None => blocks.push(Block { table, addresses: start..end, registers: vec![register] }),
        }
    }
    blocks
}

fn value(register: &Register, words: &[u16]) -> Value {
    let join = |bits: u64, word: &u16| bits << 16 | u64::from(*word);
    let bits = if register.low_word_first { words.iter().rfold(0, join) } else { words.iter().fold(0, join) };
    let raw: Value = match register.kind {
        _ if matches!(register.table, RegisterTable::Coil | RegisterTable::Discrete) => bits.into(),
        NumberKind::U16 | NumberKind::U32 | NumberKind::U64 => bits.into(),
        NumberKind::I16 => (bits as i16).into(),
        NumberKind::I32 => (bits as i32).into(),
        NumberKind::I64 => (bits as i64).into(),
        // By way of its text, so that 0.1 stays 0.1.
        NumberKind::F32 => f32::from_bits(bits as u32).to_string().parse::<f64>().ok().into(),
        NumberKind::F64 => f64::from_bits(bits).into(),
    };
    ebbway_crds::scaled(raw, register.scale, register.offset)
}

/// The inner error is the device's own refusal.
async fn read(server: &mut Context, block: &Block<'_>) -> tokio_modbus::Result<Vec<u16>> {
    let (start, count) = (block.addresses.start as u16, block.addresses.len() as u16);
    let as_words = |bits: Vec<bool>| bits.into_iter().map(u16::from).collect();
    Ok(match block.table {
        RegisterTable::Holding => server.read_holding_registers(start, count).await?,
        RegisterTable::Input => server.read_input_registers(start, count).await?,
        RegisterTable::Coil => server.read_coils(start, count).await?.map(as_words),
        RegisterTable::Discrete => server.read_discrete_inputs(start, count).await?.map(as_words),
    })
}

/// The fields that the unit has given.
async fn read_unit(
    server: &mut Context,
    blocks: &[Block<'_>],
    id: &str,
    slot: &Slot,
) -> Result<Map<String, Value>> {
    let mut record = Map::new();
    for block in blocks {
        match timeout(TIMEOUT, read(server, block)).await.context("no answer")?? {
            Ok(words) => {
                slot.count_bytes(2 * words.len());
                for register in &block.registers {
                    let start = usize::from(register.address) - block.addresses.start as usize;
                    let words = words
                        .get(start..start + usize::from(register.width()))
                        .context("the answer is too short")?;
                    record.insert(register.name.clone(), value(register, words));
                }
            }
            Err(exception) => slot.complain(format_args!(
                "{id} refuses {:?} {:?}, from `{}` on: {exception}",
                block.table, block.addresses, block.registers[0].name
            )),
        }
    }
    Ok(record)
}

pub async fn poll(spec: &Modbus, slot: &Slot) -> Result<()> {
    let (blocks, only) = (blocks(spec), BTreeMap::from([(slot.source.to_string(), 1)]));
    let (mut server, mut ticks) =
        (tcp::attach(super::connect(&spec.address).await?), tokio::time::interval(spec.period.0));
    ticks.set_missed_tick_behavior(MissedTickBehavior::Skip);
    slot.set_up(true);
    loop {
        ticks.tick().await;
        for (id, &unit) in if spec.units.is_empty() { &only } else { &spec.units } {
            server.set_slave(Slave(unit));
            match read_unit(&mut server, &blocks, id, slot).await {
                Ok(record) if record.is_empty() => {}
                Ok(mut record) => {
                    record.insert("id".into(), id.as_str().into());
                    slot.offer(serde_json::to_vec(&record)?).await;
                }
                // One unit that is silent must not keep the rest from being read, and its answer may yet come.
                Err(error) => {
                    slot.complain(format_args!("cannot read {id}: {error:#}"));
                    drop(server);
                    server = tcp::attach(super::connect(&spec.address).await?);
                }
            }
        }
    }
}
