//! A cursor can stand beyond a node's persisted upto. Its last holder heard a writer vouch for a gap, and the
//! writer died before it told the roster. A node that starts later stays before that gap until the eviction.

use plimsoll::bus::LocalBus;
use plimsoll_tests::shell::Shell;

use super::*;

/// Orders 1, 3 and 4, with the cursor `mailer` at 4. Only the returned writer knows that 2 will not come.
async fn with_a_cursor_ahead() -> (Shop, Writer<Postgres>) {
    let shop = Shop::new().await;
    let db = open_with(&shop.server.url(), never_polling().bus(LocalBus::default())).await;
    let (silent, mut client) = (db.writer("orders", "silent").await.unwrap(), shop.client().await);
    place(&silent, &mut client).await;
    shop.server.sql("SELECT nextval('orders_id_seq')");
    place(&silent, &mut client).await;
    let last = place(&silent, &mut client).await;
    let cursor = silent.reader().cursor("mailer").await.unwrap();
    cursor.ack(last.id()).await.unwrap();
    cursor.release().await.unwrap();
    assert!(is_held_before(&shop.reader().await, Id::new(2).unwrap()).await);
    (shop, silent)
}

#[tokio::test]
#[cfg_attr(not(has_postgres), ignore = "needs PostgreSQL")]
async fn a_relay_waits_for_its_node_and_repeats_nothing() {
    let (shop, _silent) = with_a_cursor_ahead().await;
    let (reader, mut delivered) = (shop.reader().await, Vec::new());
    let later = place(&shop.writer("live").await, &mut shop.client().await).await;
    let recovery = async {
        assert!(is_held_before(&reader, later.id()).await);
        shop.db.evict("orders", "silent").await.unwrap();
        reader.wait_for_cursor("mailer", later.token(), PATIENCE).await.unwrap();
    };
    let deliver = |entry: Entry| {
        delivered.push(entry.id.get());
        async { Ok::<_, Error>(()) }
    };
    reader.relay("mailer").run_until(recovery, deliver).await.unwrap();
    assert_eq!(delivered, [5]);
}

#[tokio::test]
#[cfg_attr(not(has_postgres), ignore = "needs PostgreSQL")]
async fn only_a_move_forward_is_refused() {
    let (shop, silent) = with_a_cursor_ahead().await;
    let later = place(&silent, &mut shop.client().await).await;
    let cursor = shop.reader().await.cursor("mailer").await.unwrap();
    for position in [3, 4] {
        cursor.ack(Position::new(position)).await.unwrap();
    }
    fails_with(cursor.ack(later.id()).await, "cannot move to 5");
    assert_eq!(cursor.try_next_batch().await.unwrap(), None);

    let reset =
        async |position| shop.db.reset_cursor("orders", "mailer", Some(Position::new(position))).await;
    assert_eq!(reset(3).await.unwrap().get(), 3);
    fails_with(reset(4).await, "cannot move to 4");
}

#[tokio::test]
#[cfg_attr(not(has_postgres), ignore = "needs PostgreSQL")]
async fn tail_has_nothing_to_print() {
    let (shop, _silent) = with_a_cursor_ahead().await;
    let shell = Shell::new(env!("CARGO_BIN_EXE_plimsoll-under-test"));
    assert_eq!(shell.run(&format!("tail {} orders --cursor mailer", shop.server.url())).ok(), "");
}
