//! The threads that the lanes are dealt out to.

use std::{
    sync::Arc,
    thread::{self, JoinHandle},
};

use anyhow::{Context, Result};
use crossbeam_channel::{Receiver, Sender, bounded};
use futures::{executor::block_on, future::try_join_all};

use super::lane::{Job, Lane, Reply};

/// More than one, so that a thread that is done need not wait for the others.
pub const MAX_JOBS_UNDER_WAY: usize = 2;

struct Member {
    jobs: Sender<Arc<Job>>,
    replies: Receiver<Result<Vec<Reply>>>,
    thread: JoinHandle<()>,
}

pub struct Crew {
    members: Vec<Member>,
    jobs_under_way: usize,
}

impl Crew {
    pub fn start(lanes: Vec<Lane>, threads: usize) -> Self {
        let mut hands: Vec<Vec<Lane>> = (0..threads.min(lanes.len())).map(|_| Vec::new()).collect();
        let threads = hands.len();
        lanes.into_iter().for_each(|lane| hands[lane.index % threads].push(lane));
        Self { members: hands.into_iter().map(Member::start).collect(), jobs_under_way: 0 }
    }

    pub fn jobs_under_way(&self) -> usize {
        self.jobs_under_way
    }

    /// Gives a job to every lane.
    pub fn submit(&mut self, job: Job) -> Result<()> {
        let job = Arc::new(job);
        self.jobs_under_way += 1;
        self.members
            .iter()
            .try_for_each(|member| member.jobs.send(job.clone()).ok())
            .context("a partition's thread has ended")
    }

    /// Waits for the replies to the oldest job, and returns them in the order of the lanes.
    pub fn collect(&mut self) -> Result<Vec<Reply>> {
        let mut replies = Vec::new();
        for member in &self.members {
            replies.append(&mut member.replies.recv().context("a partition's thread has ended")??);
        }
        self.jobs_under_way -= 1;
        replies.sort_unstable_by_key(|reply| reply.lane);
        Ok(replies)
    }
}

impl Member {
    fn start(mut lanes: Vec<Lane>) -> Self {
        let ((jobs, inbox), (outbox, replies)) =
            (bounded::<Arc<Job>>(MAX_JOBS_UNDER_WAY), bounded(MAX_JOBS_UNDER_WAY));
        let thread = thread::spawn(move || {
            let mut has_failed = false;
            for job in inbox {
                // Lanes that have failed are in no state to work, least of all to checkpoint.
                if !has_failed {
                    let replies = block_on(try_join_all(lanes.iter_mut().map(|lane| lane.work(&job))));
                    has_failed = replies.is_err();
                    _ = outbox.send(replies);
                }
            }
        });
        Self { jobs, replies, thread }
    }
}

impl Drop for Crew {
    /// Waits for the threads to let go of the store, so that it is closed properly.
    fn drop(&mut self) {
        for Member { jobs, replies, thread } in self.members.drain(..) {
            drop((jobs, replies));
            _ = thread.join();
        }
    }
}
