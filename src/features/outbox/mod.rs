//! The outbox's side in Redis. Its rows are read and written in Ruby, through the app's Active Record.

mod keys;
