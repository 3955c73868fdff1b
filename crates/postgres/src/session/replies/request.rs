//! The kinds of request, and which replies each can have.

use crate::wire::tag::{client, server};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Request {
    Query,
    FunctionCall,
    Sync,
    Parse,
    Bind,
    Describe,
    Execute,
    Close,
    /// Never answered. Its place among Syncs tells which of them a COPY may have ignored.
    CopyData,
    /// CopyDone or CopyFail. Never answered either.
    CopyEnd,
}

impl Request {
    #[inline]
    pub(crate) fn from_tag(tag: u8) -> Option<Self> {
        Some(match tag {
            client::QUERY => Self::Query,
            client::FUNCTION_CALL => Self::FunctionCall,
            client::SYNC => Self::Sync,
            client::PARSE => Self::Parse,
            client::BIND => Self::Bind,
            client::DESCRIBE => Self::Describe,
            client::EXECUTE => Self::Execute,
            client::CLOSE => Self::Close,
            client::COPY_DATA => Self::CopyData,
            client::COPY_DONE | client::COPY_FAIL => Self::CopyEnd,
            _ => return None,
        })
    }

    /// Whether its last reply is ReadyForQuery.
    pub(crate) fn ends_batch(self) -> bool {
        matches!(self, Self::Query | Self::FunctionCall | Self::Sync)
    }

    pub(crate) fn is_copy(self) -> bool {
        matches!(self, Self::CopyData | Self::CopyEnd)
    }

    /// Whether `tag` is the last reply to this request, or `None` if it is no reply to it.
    #[inline]
    pub(super) fn is_completed_by(self, tag: u8) -> Option<bool> {
        use server::*;
        match (self, tag) {
            (
                Self::Query | Self::Execute,
                DATA_ROW | COPY_IN | COPY_OUT | COPY_DATA | COPY_DONE,
            )
            | (Self::Query, ROW_DESCRIPTION | COMMAND_COMPLETE | EMPTY_QUERY)
            | (Self::FunctionCall, FUNCTION_RESULT)
            | (Self::Describe, PARAMETER_DESCRIPTION) => Some(false),
            (Self::Query | Self::FunctionCall | Self::Sync, READY)
            | (Self::Parse, PARSE_COMPLETE)
            | (Self::Bind, BIND_COMPLETE)
            | (Self::Close, CLOSE_COMPLETE)
            | (Self::Describe, ROW_DESCRIPTION | NO_DATA)
            | (Self::Execute, COMMAND_COMPLETE | EMPTY_QUERY | PORTAL_SUSPENDED) => Some(true),
            _ => None,
        }
    }

    /// Whether one of its replies can come right after the `last`, which is 0 if it has had none.
    /// A message that was left over from an earlier request as a rule can't.
    #[inline]
    pub(super) fn allows(self, tag: u8, last: u8) -> bool {
        use server::*;
        match (tag, last) {
            (READY, COMMAND_COMPLETE | EMPTY_QUERY | FUNCTION_RESULT | ERROR) => true,
            (READY, _) => self == Self::Sync,
            (DATA_ROW, ROW_DESCRIPTION | DATA_ROW) => true,
            (DATA_ROW, _) => self == Self::Execute && last == 0,
            (COPY_DATA | COPY_DONE, _) => matches!(last, COPY_OUT | COPY_DATA),
            _ => !matches!(last, ERROR | COPY_OUT | COPY_DATA),
        }
    }
}
