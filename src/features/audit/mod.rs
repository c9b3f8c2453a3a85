//! The record of what operators did. Ruby writes and reads it.

mod keys;
