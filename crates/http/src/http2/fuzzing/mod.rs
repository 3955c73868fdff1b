//! The translation between frames and text, for the fuzz targets.

mod bodies;
mod heads;

pub(crate) use self::bodies::{
    request_body_from_frames, request_through_frames, response_body_from_frames,
    response_through_frames,
};
pub(crate) use self::heads::{
    request_as_frames, request_from_frames, response_as_frames, response_from_frames,
};
