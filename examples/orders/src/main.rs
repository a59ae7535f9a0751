//! `DATABASE_URL=postgres://… cargo run -p orders -- 127.0.0.1:3001`

use orders::Service;
use plimsoll::BoxError;

#[tokio::main]
async fn main() -> Result<(), BoxError> {
    let url = std::env::var("DATABASE_URL").map_err(|_| "set DATABASE_URL to a postgres:// URL")?;
    let address = std::env::args().nth(1).unwrap_or("127.0.0.1:3001".into());
    let listener = tokio::net::TcpListener::bind(&address).await?;
    let service = Service::start(&url, &format!("orders-{address}-{}", std::process::id())).await?;
    println!("listening on http://{}", listener.local_addr()?);

    let mail = |placed: orders::OrderPlaced| println!("mail: order {} of {:?}", placed.order_id, placed.item);
    tokio::select! {
        stopped = axum::serve(listener, service.routes()) => stopped?,
        Err(error) = service.consume(mail) => return Err(error),
        interrupted = tokio::signal::ctrl_c() => interrupted?,
    }
    service.stop().await
}
