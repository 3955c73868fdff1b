//! The pool driven in memory on a virtual clock, with its promises checked after every call.
#![cfg(test)]

mod changes;
mod choosing;
mod crowd;
mod invariants;
mod overload;
mod scenarios;
mod seating;
mod simulation;
mod world;
