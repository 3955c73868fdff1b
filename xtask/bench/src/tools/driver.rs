//! A load for what wrk and pgbench can't do: connect before the measuring begins, keep to a rate,
//! log in as many users, send a `COPY`, and sit idle. Any failure ends it.
//!
//! It prints a line once each client has had an answer. The order `run SECONDS RATE` is answered
//! with the number of requests and their p99 in microseconds; a rate of 0 is as fast as they go.
//! The order `all SQL` has each client run that in turn.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use rustix::event::epoll::EventFlags;
use rustix::time::{
    Itimerspec, TimerfdClockId, TimerfdFlags, TimerfdTimerFlags, Timespec, timerfd_create,
    timerfd_settime,
};

use super::Poll;
use super::client::{Client, GET, PATIENCE, query};
use crate::statistics::percentile;

struct Driver {
    poll: Poll,
    /// Its key is past those of the clients.
    timer: OwnedFd,
    clients: Vec<Client>,
    request: Vec<u8>,
    buffer: Vec<u8>,
}

/// Without `sql` it speaks HTTP.
pub(super) fn run(port: u16, clients: usize, users: usize, sql: &str) -> Result<()> {
    let mut driver = Driver {
        poll: Poll::new()?,
        timer: timerfd_create(TimerfdClockId::Monotonic, TimerfdFlags::CLOEXEC)?,
        clients: Vec::new(),
        request: if sql.is_empty() { GET.to_vec() } else { query(sql) },
        buffer: vec![0; 256 << 10],
    };
    driver.poll.add(&driver.timer, clients, EventFlags::IN | EventFlags::ET)?;
    for index in 0..clients {
        let user = (!sql.is_empty()).then(|| format!("user{}", index % users));
        let mut client = Client::connect(port, user.as_deref(), &mut driver.buffer)?;
        client.exchange(&driver.request, &mut driver.buffer)?;
        driver.poll.add(&client.stream, index, EventFlags::IN)?;
        driver.clients.push(client);
    }
    println!();
    for line in io::stdin().lines() {
        match line?.split_once(' ') {
            Some(("run", rest)) => {
                let (seconds, rate) = rest.split_once(' ').context("a run needs a rate")?;
                let latencies = driver.load(seconds.parse()?, rate.parse()?)?;
                println!("{} {}", latencies.len(), percentile(latencies, 99));
            }
            Some(("all", sql)) => {
                for client in &mut driver.clients {
                    client.exchange(&query(sql), &mut driver.buffer)?;
                }
                println!();
            }
            order => bail!("there is no order {order:?}"),
        }
    }
    Ok(())
}

impl Driver {
    /// Under a rate, a latency counts from when the request was due, so that a stall is charged to
    /// every request that it holds up.
    fn load(&mut self, seconds: f64, rate: f64) -> Result<Vec<f64>> {
        let start = Instant::now();
        let end = start + Duration::from_secs_f64(seconds);
        let mut idle: VecDeque<_> = (0..self.clients.len()).collect();
        let mut began = vec![start; self.clients.len()];
        let (mut sent, mut latencies) = (0, Vec::with_capacity(1 << 20));
        let (mut events, patience) = (Vec::with_capacity(1024), PATIENCE.try_into()?);
        loop {
            let mut is_over = false;
            while let Some(&index) = idle.front() {
                let now = Instant::now();
                let due = match rate > 0.0 {
                    true => start + Duration::from_secs_f64(sent as f64 / rate),
                    false => now,
                };
                is_over = due >= end && sent >= self.clients.len();
                if is_over {
                    break;
                }
                if due > now {
                    self.wake_after(due - now)?;
                    break;
                }
                self.clients[index].stream.write_all(&self.request)?;
                began[index] = due;
                idle.pop_front();
                sent += 1;
            }
            if is_over && latencies.len() == sent {
                return Ok(latencies);
            }
            self.poll.wait(&mut events, Some(&patience))?;
            ensure!(!events.is_empty(), "no answer came in {PATIENCE:?}");
            for event in &events {
                let index = event.data.u64() as usize;
                if let Some(client) = self.clients.get_mut(index)
                    && client.receive(&mut self.buffer)?
                {
                    latencies.push(began[index].elapsed().as_secs_f64() * 1e6);
                    idle.push_back(index);
                }
            }
        }
    }

    fn wake_after(&self, wait: Duration) -> Result<()> {
        let once = Itimerspec { it_interval: Timespec::default(), it_value: wait.try_into()? };
        timerfd_settime(&self.timer, TimerfdTimerFlags::empty(), &once)?;
        Ok(())
    }
}
