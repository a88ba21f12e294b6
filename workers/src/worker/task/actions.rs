//! What a partition does that does not come from its input. Each action goes through the journal.

use anyhow::Result;
use ebbway_engine::Stamps;
use ebbway_records::{Batch, KeyHash};
use tokio::sync::watch;
use tracing::{Instrument, info_span};

use super::{Task, takeover::pipeline};
use crate::worker::{control::Status, journal::Action, rekey::ExchangeState};

impl Task<'_> {
    pub(super) async fn replay_due(&mut self) -> Result<()> {
        while let Some(action) = self.journal.take_due(self.cursor()) {
            Box::pin(self.apply(action)).await?;
        }
        Ok(())
    }

    pub(super) async fn follow_control(&mut self, control: &watch::Receiver<Status>) -> Result<()> {
        let (version, is_rekeyed) = {
            let status = control.borrow();
            (status.version, status.rekeyed_sources.contains(&self.source.spec.name))
        };
        if is_rekeyed && self.position.exchange.is_none() {
            self.act(Action::Rekey).await?;
        }
        if version > self.position.control_version {
            self.act(Action::Control(version)).await?;
        }
        Ok(())
    }

    pub(super) async fn act(&mut self, action: Action) -> Result<()> {
        let span = info_span!("action", partition = %self.shift.place, ?action);
        let work = async {
            if action == Action::Rekey {
                self.worker
                    .deployment
                    .ensure_topic(&self.source.exchange_topic, self.source.partitions)
                    .await?;
            }
            self.journal.record(self.cursor(), action).await?;
            self.apply(action).await
        };
        Box::pin(work.instrument(span)).await
    }

    pub(super) async fn apply(&mut self, action: Action) -> Result<()> {
        self.stint.is_saved = false;
        let (number, partitions) = (self.shift.place.partition, self.source.partitions);
        match action {
            Action::Rekey => self.position.exchange = Some(ExchangeState::new(number, partitions)),
            Action::Tick(time) => {
                let stamps = Stamps::tick((&mut self.position.clock, &mut self.position.doubt), time, true);
                self.feed(&Batch::default(), &stamps).await?;
            }
            Action::Control(version) => {
                self.stint.partition.replace_pipeline(pipeline(self.worker, self.source, version).await?)?;
                let before = std::mem::replace(&mut self.position.control_version, version);
                for key in self.worker.control.removed_vehicles(before, version).await {
                    if KeyHash::of(key.as_bytes()).partition(partitions) == number {
                        self.stint.partition.remove(&key, &mut self.stint.output).await?;
                        self.stint.emit().await?;
                        let spared = self.worker.deployment.file.outline.not_of_vehicles.clone();
                        self.stint
                            .send_history(&mut vec![ebbway_history::Entry::Forget { key, spared }])
                            .await?;
                    }
                }
            }
        }
        self.stint.emit().await?;
        self.reconfigure().await
    }
}
