//! Keeps a table of totals from a stream, each entry exactly once, and exits when it has caught up. Run it twice.
//!
//!     cargo run -p plimsoll --example projection -- bank.db

use plimsoll::BoxError;
use serde::{Deserialize, Serialize};

#[derive(Serialize, Deserialize)]
struct Deposit {
    account: String,
    amount: i64,
}

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let path = std::env::args_os().nth(1).ok_or("name a SQLite file")?;
    println!("Ada has {}.", deposit_and_add_up(path.as_ref()).await?);
    Ok(())
}

async fn deposit_and_add_up(path: &std::path::Path) -> Result<i64, BoxError> {
    let db = plimsoll::open(path).await?;
    let create = "CREATE TABLE IF NOT EXISTS totals (account TEXT PRIMARY KEY, total INTEGER NOT NULL)";
    db.store().transact(|sql| Ok(sql.execute_batch(create)?)).await?;

    let writer = db.unique_writer("deposits", "teller").await?;
    for (account, amount) in [("ada", 10), ("bob", 5), ("ada", 1)] {
        writer.append_json(&Deposit { account: account.into(), amount }).await?;
    }
    writer.close().await?;

    let reader = db.reader("deposits").await?;
    let cursor = reader.cursor("totals").await?;
    while let Some(batch) = cursor.try_next_batch().await? {
        let applied = cursor.apply(batch, |sql, entries| {
            for entry in entries {
                let Deposit { account, amount } = entry.json()?;
                let add = "INSERT INTO totals VALUES (?1, ?2) ON CONFLICT DO UPDATE SET total = total + ?2";
                sql.execute(add, (account, amount))?;
            }
            Ok(())
        });
        applied.await?;
    }
    cursor.release().await?;

    let read = "SELECT total FROM totals WHERE account = 'ada'";
    Ok(reader.query(|sql, _| Ok(sql.query_one(read, [], |row| row.get(0))?)).await?)
}

#[tokio::test]
async fn a_second_run_adds_only_its_own_deposits() {
    let folder = tempfile::tempdir().unwrap();
    for total in [11, 22] {
        assert_eq!(deposit_and_add_up(&folder.path().join("bank.db")).await.unwrap(), total);
    }
}
