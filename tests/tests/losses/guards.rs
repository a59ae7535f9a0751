//! Readers stop once the table of their stream is no longer the guarded one, and the commands say why.

use super::*;

const SWAP: &str =
    "ALTER TABLE orders RENAME TO orders_old; CREATE TABLE orders (LIKE orders_old INCLUDING ALL);
                    INSERT INTO orders DEFAULT VALUES";

/// A process that has read the stream `orders` as far as `row`, and follows it in each way.
struct Followers<S: Kind> {
    reader: Reader<S>,
    entries: Entries,
    cursor: Cursor<S>,
    row: Position,
}

impl<S: Kind> Followers<S> {
    async fn past(row: &Receipt, db: &Plimsoll<S>) -> Self {
        let reader = db.reader("orders").await.unwrap();
        let (mut entries, cursor) =
            (reader.subscribe(Position::BEGINNING), reader.cursor("c").await.unwrap());
        assert_eq!(next(&mut entries, 1).await, [row.id().get()]);
        cursor.ack(row.id()).await.unwrap();
        Self { reader, entries, cursor, row: row.id().position() }
    }

    async fn assert_that_they_stop(&mut self) {
        let results = tokio::join!(
            timeout(SOON, async { self.reader.wait_beyond(self.row).await.map(|upto| vec![upto.get()]) }),
            timeout(SOON, async { self.entries.next().await.unwrap().map(|entry| ids(&[entry])) }),
            timeout(SOON, async { self.cursor.next_batch().await.map(|batch| ids(&batch.entries)) }),
        );
        let results = <[_; 3]>::from(results);
        assert!(results.iter().all(|result| matches!(result, Ok(Err(Error::Unsuitable(_))))), "{results:?}");
        sleep(MOMENT).await;
        assert_eq!(self.reader.upto(), self.row);
    }
}

#[track_caller]
fn assert_that_the_commands_name(cause: &str, store: &str) {
    let shell = Shell::new(PLIMSOLL);
    let (tail, status) = (shell.run(&format!("tail {store} orders")), shell.run(&format!("status {store}")));
    assert!(
        tail.code == Some(2)
            && tail.err.contains(cause)
            && status.code == Some(1)
            && status.out.contains(cause),
        "{tail:#?}\n{status:#?}"
    );
}

/// A shop whose table `orders` has the partitions `orders_low` and `orders_high`.
async fn partitioned_shop() -> Shop {
    let server = PostgresServer::start();
    let tables = "CREATE TABLE orders (id bigserial PRIMARY KEY, item text) PARTITION BY RANGE (id);
                  CREATE TABLE orders_low PARTITION OF orders FOR VALUES FROM (1) TO (1000);
                  CREATE TABLE orders_high PARTITION OF orders DEFAULT";
    server.psql("app", tables).unwrap();
    let db = open(&server.url()).await;
    db.adopt("orders", Table::new("orders", "id")).await.unwrap();
    Shop { db, server }
}

async fn assert_that_readers_wait_for_the_guard(shop: Shop, table: &str) {
    let (writer, mut client, slow) = (shop.writer("a").await, shop.client().await, shop.client().await);
    let mut followers = Followers::past(&place(&writer, &mut client).await, &shop.db).await;

    shop.server.psql("app", &format!("ALTER TABLE {table} DISABLE TRIGGER USER")).unwrap();
    slow.batch_execute("BEGIN; INSERT INTO orders DEFAULT VALUES").await.unwrap();
    place(&writer, &mut client).await;
    followers.assert_that_they_stop().await;
    place(&writer, &mut client).await;
    assert_eq!(writer.reader().upto(), followers.row, "the writer's own node has passed the open row");
    slow.batch_execute("COMMIT").await.unwrap();

    shop.server.psql("app", &format!("ALTER TABLE {table} ENABLE TRIGGER USER")).unwrap();
    let last = place(&writer, &mut client).await;
    eventually(async || followers.reader.wait_beyond(last.id().before()).await.is_ok()).await;
    assert_eq!(next(&mut followers.entries, 4).await, [2, 3, 4, 5]);
    assert_eq!(drain(&followers.cursor).await.unwrap(), [2, 3, 4, 5]);
}

async fn assert_that_readers_stop_after(change: &str) {
    let shop = Shop::new().await;
    let writer = shop.writer("a").await;
    let mut followers = Followers::past(&place(&writer, &mut shop.client().await).await, &shop.db).await;
    shop.server.psql("app", change).unwrap();
    followers.assert_that_they_stop().await;
}

#[tokio::test(flavor = "multi_thread")]
#[cfg_attr(not(has_postgres), ignore = "needs PostgreSQL")]
async fn readers_stop_while_the_guard_is_disabled_and_then_get_every_row() {
    assert_that_readers_wait_for_the_guard(Shop::new().await, "orders").await;
}

#[tokio::test(flavor = "multi_thread")]
#[cfg_attr(not(has_postgres), ignore = "needs PostgreSQL")]
async fn readers_stop_while_the_guard_of_one_partition_is_disabled_and_then_get_every_row() {
    assert_that_readers_wait_for_the_guard(partitioned_shop().await, "orders_low").await;
}

#[tokio::test(flavor = "multi_thread")]
#[cfg_attr(not(has_postgres), ignore = "needs PostgreSQL")]
async fn readers_stop_when_another_table_takes_the_name() {
    assert_that_readers_stop_after(SWAP).await;
}

#[tokio::test(flavor = "multi_thread")]
#[cfg_attr(not(has_postgres), ignore = "needs PostgreSQL")]
async fn readers_stop_when_the_table_is_dropped() {
    assert_that_readers_stop_after("DROP TABLE orders").await;
}

#[tokio::test(flavor = "multi_thread")]
#[cfg_attr(not(has_postgres), ignore = "needs PostgreSQL")]
async fn tail_and_status_name_a_disabled_guard() {
    let shop = partitioned_shop().await;
    for table in ["orders_low", "orders"] {
        shop.server.psql("app", &format!("ALTER TABLE {table} DISABLE TRIGGER USER")).unwrap();
        assert_that_the_commands_name("guard", &shop.server.url());
        shop.server.psql("app", &format!("ALTER TABLE {table} ENABLE TRIGGER USER")).unwrap();
        Shell::new(PLIMSOLL).run(&format!("status {}", shop.server.url())).ok();
    }
}

#[tokio::test(flavor = "multi_thread")]
#[cfg_attr(not(has_postgres), ignore = "needs PostgreSQL")]
async fn tail_and_status_name_a_swapped_table() {
    let shop = Shop::new().await;
    shop.server.psql("app", SWAP).unwrap();
    assert_that_the_commands_name("another table", &shop.server.url());
}

#[tokio::test(flavor = "multi_thread")]
#[cfg_attr(not(has_postgres), ignore = "needs PostgreSQL")]
async fn tail_and_status_name_a_dropped_table() {
    let shop = Shop::new().await;
    shop.server.psql("app", "DROP TABLE orders").unwrap();
    assert_that_the_commands_name("was dropped", &shop.server.url());
}

mod sqlite {
    use super::*;

    const CREATE: &str = "CREATE TABLE orders (id INTEGER PRIMARY KEY)";

    /// An adopted table with one row, its readers, and a connection that knows nothing of plimsoll.
    async fn shop(site: &Site<Sqlite>) -> (Followers<Sqlite>, rusqlite::Connection) {
        let db = site.open().await;
        db.store().transact(|sql| Ok(sql.execute_batch(CREATE)?)).await.unwrap();
        db.adopt("orders", Table::new("orders", "id")).await.unwrap();
        let writer = db.writer("orders", "a").await.unwrap();
        let placed =
            writer.transact(1, |sql, ids| Ok(sql.execute("INSERT INTO orders VALUES (?)", [ids[0].get()])?));
        let (_, row) = placed.await.unwrap();
        writer.close().await.unwrap();
        (Followers::past(&row, &db).await, rusqlite::Connection::open(&site.address).unwrap())
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn a_plain_insert_into_an_adopted_table_is_rejected() {
        let site = Site::new();
        let (_followers, outsider) = shop(&site).await;
        outsider.execute_batch("INSERT INTO orders DEFAULT VALUES").unwrap_err();
        assert_eq!(outsider.query_row("SELECT count(*) FROM orders", [], |row| row.get(0)), Ok(1));
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn readers_stop_when_another_table_takes_the_name() {
        let site = Site::new();
        let (mut followers, outsider) = shop(&site).await;
        let swap = format!(
            "BEGIN IMMEDIATE; ALTER TABLE orders RENAME TO orders_old; {CREATE}; INSERT INTO orders DEFAULT VALUES; COMMIT"
        );
        outsider.execute_batch(&swap).unwrap();
        followers.assert_that_they_stop().await;
        assert_that_the_commands_name("table", &site.address);
    }

    #[tokio::test(flavor = "multi_thread")]
    async fn readers_stop_when_the_table_is_dropped() {
        let site = Site::new();
        let (mut followers, outsider) = shop(&site).await;
        outsider.execute_batch("DROP TABLE orders").unwrap();
        followers.assert_that_they_stop().await;
        assert_that_the_commands_name("was dropped", &site.address);
    }
}

#[tokio::test(flavor = "multi_thread")]
#[cfg_attr(not(has_postgres), ignore = "needs PostgreSQL")]
async fn readers_wait_for_a_transaction_that_takes_the_guard_down_and_puts_it_up_again() {
    let shop = Shop::new().await;
    let (writer, mut client, migration) = (shop.writer("a").await, shop.client().await, shop.client().await);
    let mut followers = Followers::past(&place(&writer, &mut client).await, &shop.db).await;
    let begin =
        "BEGIN; SAVEPOINT s; ALTER TABLE orders DISABLE TRIGGER USER; INSERT INTO orders DEFAULT VALUES";
    migration.batch_execute(begin).await.unwrap();
    writer.reserve(1).await.unwrap().settle().await.unwrap();

    let (newcomer, plain) = (open(&shop.server.url()).await.status().await.unwrap(), Id::new(2).unwrap());
    assert!(newcomer[0].problem.as_ref().unwrap().contains("changing the guard"));
    assert!(is_held_before(&followers.reader, plain).await && is_held_before(writer.reader(), plain).await);
    migration.batch_execute("ALTER TABLE orders ENABLE TRIGGER USER; COMMIT").await.unwrap();
    assert_eq!(next(&mut followers.entries, 1).await, [2]);

    // One that rolls back leaves its number on the triggers' rows.
    migration.batch_execute(&format!("{begin}; ROLLBACK")).await.unwrap();
    let last = place(&writer, &mut client).await;
    assert_eq!(next(&mut followers.entries, 1).await, [last.id().get()]);
}
