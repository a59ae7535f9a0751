//! What a stream guarantees.

crate::invariant::invariants! {
    /// A guarantee of the protocol. The model judges each against its own ground truth.
    PersistedUpto, "persisted-upto", "No node's upto reaches an open ID or passes the sequence.";
    MaxToken, "max-token", "No open or future ID of a writer is at or below its max token, as it or any other node sees it.";
    MinToken, "min-token", "A writer's min token is its highest committed ID at or below its max token.";
    Monotone, "monotone", "No position ever falls.";
    ReadAfterWrite, "read-after-write", "Each acknowledged write returns a token that covers its own IDs, and a node that has reached the token sees that write.";
    ExactlyOnce, "exactly-once", "A reader that follows upto gets each committed ID once, in order.";
    KeyOrder, "key-order", "For one ordering key, IDs follow commit order.";
    Progress, "progress", "Once writes stop, every node reaches the last committed ID.";
}
