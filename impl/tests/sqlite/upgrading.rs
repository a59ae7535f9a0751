use super::*;

#[tokio::test]
async fn a_store_of_the_first_schema_opens_whole() {
    let store = Fixture::new();
    store.sql().execute_batch(include_str!("schema-1.sql")).unwrap();
    let writer = store.writer("b").await;
    writer.append("new").await.unwrap();
    let cursor = writer.reader().cursor("mailer").await.unwrap();
    assert_eq!(next(&mut cursor.subscribe(), 2).await, ["4=z", "5=new"]);
    // The old entries have no time, and must not pass for ancient.
    assert_eq!(writer.reader().trim(Trim::older_than(PATIENCE)).await.unwrap().entries, 0);
    assert_eq!(next(&mut writer.reader().subscribe(Position::BEGINNING), 2).await, ["2=x", "3=y"]);
}
