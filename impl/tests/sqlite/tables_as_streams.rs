use super::*;

#[tokio::test]
async fn a_table_of_the_users_is_read_projected_and_trimmed_like_the_log() {
    let store = Fixture::new();
    let db = store.open(Options::default()).await;
    let tables = "CREATE TABLE `a``b` (`the id` INTEGER PRIMARY KEY, `it's` BLOB, at);
                  INSERT INTO `a``b` VALUES (1, x'00ff', '2001-01-01 10:00'), (5, 'text', 1000000000);
                  CREATE TABLE totals AS SELECT 0 AS orders";
    store.sql().execute_batch(tables).unwrap();
    for _ in 0..2 {
        db.adopt("orders", Table::new("a`b", "the id").time_column("at")).await.unwrap();
    }
    let writer = db.writer("orders", "a").await.unwrap();
    let insert = |sql: &Connection, ids: &[Id]| {
        Ok(sql.execute("INSERT INTO `a``b` VALUES (?, 1.5, unixepoch())", [ids[0].get()])?)
    };
    writer.transact(1, insert).await.unwrap();
    assert!(writer.append("x").await.unwrap_err().to_string().contains("has no log"));
    let rows = next(&mut writer.reader().subscribe(Position::BEGINNING), 3).await;
    assert_eq!(rows[0], r#"1={"the id":1,"it's":"\\x00ff","at":"2001-01-01 10:00"}"#);
    assert!(rows[2].starts_with(r#"6={"the id":6,"it's":1.5"#));

    let cursor = writer.reader().cursor("totals").await.unwrap();
    let (batch, mut connection) = (cursor.next_batch().await.unwrap(), store.sql());
    for (commits, is_refused) in [(false, false), (true, false), (false, true)] {
        let transaction = connection.transaction().unwrap();
        assert_eq!(matches!(cursor.ack_in(&transaction, &batch), Err(Error::Conflict(_))), is_refused);
        transaction.execute("UPDATE totals SET orders = orders + ?", [batch.entries.len()]).unwrap();
        if commits {
            transaction.commit().unwrap();
        }
    }
    assert_eq!(connection.query_one("SELECT orders FROM totals", [], |row| row.get::<_, i64>(0)), Ok(3));
    assert_eq!(writer.reader().trim(Trim::older_than(PATIENCE)).await.unwrap().entries, 2);
}

#[tokio::test]
async fn a_table_whose_rows_could_be_missed_is_refused() {
    let store = Fixture::new();
    let db = store.open(Options::default()).await;
    let tables = "CREATE TABLE fine (id UNIQUE); CREATE TABLE pair (id, other, PRIMARY KEY (id, other));
                  CREATE TABLE zero (id UNIQUE); INSERT INTO zero VALUES (0); CREATE TABLE spare (id UNIQUE)";
    store.sql().execute_batch(tables).unwrap();
    db.adopt("taken", Table::new("fine", "id")).await.unwrap();
    for (stream, table, cause) in [
        ("new", "missing", "there is no table"),
        ("new", "pair", "unique index"),
        ("new", "zero", "no reader would get"),
        ("new", "FINE", "belongs to another stream"),
        ("taken", "spare", "exists"),
    ] {
        let refusal = db.adopt(stream, Table::new(table, "id")).await.unwrap_err().to_string();
        assert!(refusal.contains(cause), "{refusal}");
    }
}
