//! `test-writer STORE TRACES NAME LEASE_SECONDS` writes as fast as it can, and prints `ID DATA` for each acknowledged entry.
//!
//! A line on standard input makes it reserve an ID and print `holding ID`. At the next line it tries to commit
//! that ID, and prints `evicted` if it cannot. It leaves at the end of its input.

use std::sync::mpsc::{TryRecvError, channel};
use std::time::Duration;

use plimsoll::{BoxError, Error, Options, Plimsoll, Sqlite};

#[tokio::main(worker_threads = 1)]
async fn main() -> Result<(), BoxError> {
    let [_, store, traces, name, lease] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("wrong arguments".into());
    };
    let store = Sqlite::options().lock_timeout(Duration::from_secs(60)).open(store).await?;
    let db = Plimsoll::with_options(
        store,
        Options::default().lease(Duration::from_secs(lease.parse()?)).trace(traces),
    )?;
    let writer = loop {
        match db.writer("orders", name).await {
            Err(Error::NameInUse { remaining, .. }) => tokio::time::sleep(remaining).await,
            joined => break joined?,
        }
    };
    let (sender, commands) = channel();
    std::thread::spawn(move || std::io::stdin().lines().try_for_each(|_| sender.send(())));

    for number in 0u64.. {
        let data = format!("{name}-{}-{number}", std::process::id());
        let written = match commands.try_recv() {
            Err(TryRecvError::Disconnected) => break,
            Err(TryRecvError::Empty) if number % 2 == 0 => writer.append(data.clone()).await,
            command => {
                let reservation = writer.reserve(1).await?;
                if command.is_ok() {
                    println!("holding {}", reservation.id());
                    commands.recv()?;
                }
                tokio::time::sleep(Duration::from_millis(number % 7)).await;
                if command.is_err() && number % 5 == 0 {
                    continue;
                }
                reservation.append(data.clone()).await
            }
        };
        match written {
            Err(Error::Evicted) => println!("evicted"),
            written => println!("{} {data}", written?.id()),
        }
    }
    Ok(writer.close().await?)
}
