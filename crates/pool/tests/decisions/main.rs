//! The pool driven in memory on a virtual clock, with its promises checked after every call.
#![cfg(test)]

mod changes;
mod choosing;
mod invariants;
mod scenarios;
mod seating;
mod simulation;
mod world;
