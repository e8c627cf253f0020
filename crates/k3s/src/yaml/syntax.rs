//! The parser's complaints in plain words. None quotes the text, which may hold a secret.

use serde_saphyr::granit_parser::{ErrorKind, ScanError};

use super::limits::Limits;

pub const UNKNOWN_TAG: &str = "unknown YAML tag; put quotes around a value that starts with `!`";

pub fn explain(error: &ScanError, text: &str, limits: &Limits) -> String {
    use ErrorKind::*;
    let line = text.lines().nth(error.marker().line().saturating_sub(1)).unwrap_or_default();
    let cause = match error.kind() {
        _ if line.starts_with("```") => "this is a Markdown code fence; remove it",
        RecursionLimitExceeded => return limits.too_deep(),
        UndeclaredTagHandle
        | ExpectedTagBang
        | InvalidGlobalTagCharacter
        | InvalidTagTerminator
        | MissingTagUri
        | UnclosedVerbatimTag
        | InvalidTagEscape
        | InvalidTagUtf8LeadingByte
        | InvalidTagUtf8TrailingByte
        | InvalidTagUtf8 => return UNKNOWN_TAG.into(),
        UnknownAnchor | MissingAnchorOrAliasName => {
            "an alias or an anchor is undefined or has no name; put quotes around a value that \
             starts with `*` or `&`"
        }
        UnexpectedCharacter { .. } | InvalidBlockScalarHeader | ZeroBlockScalarIndent => {
            "this character is not allowed here; put quotes around the value"
        }
        TabNotAllowed
        | TabInBlockIndentation
        | TabAtBlockScalarStart
        | TabInIndentation
        | TabInPlainScalar => "a tab is not allowed here; use spaces",
        UnclosedQuotedScalar | DocumentIndicatorInQuotedScalar => "a quote is not closed",
        InvalidTrailingSingleQuotedScalar | InvalidTrailingDoubleQuotedScalar => {
            "text follows a closing quote"
        }
        UnknownQuotedScalarEscape
        | InvalidQuotedScalarHexEscape
        | InvalidLowSurrogateHexEscape
        | InvalidLowSurrogate
        | MissingLowSurrogate
        | UnpairedLowSurrogate
        | InvalidUnicodeEscape => {
            "a backslash starts an escape that does not exist; double it, or use single quotes"
        }
        UnexpectedEofFlowSequence
        | UnexpectedEofFlowMapping
        | UnexpectedEofImplicitFlowMapping
        | UnclosedFlowCollection { .. }
        | MisplacedFlowCollectionEnd
        | MismatchedFlowCollectionEnd { .. } => "the brackets or braces do not pair up",
        ExpectedFlowMappingSeparator | ExpectedFlowSequenceSeparator => {
            "expected a comma, or a closing bracket or brace"
        }
        UnexpectedEof | UnexpectedEofBlockSequence | UnexpectedEofBlockMapping => {
            "the text ends too early"
        }
        SimpleKeyExpected | InvalidSimpleKey | ExpectedBlockMappingKey => {
            "expected `key: value`; check the colon and the indentation"
        }
        MappingValueNotAllowed | MappingKeyNotAllowed | InvalidColonPlacement => {
            "a key cannot start here; check the indentation, and put quotes around a value that has `: `"
        }
        InvalidMappingValueWhitespace | FlowMappingValueAdjacentCollection => {
            "a colon needs a space after it"
        }
        ExpectedBlockSequenceEntry => "expected `- ` and a list's next item; check the indentation",
        BlockEntryInFlowCollection | BlockSequenceEntryNotAllowed => {
            "a list's item cannot start here"
        }
        InvalidIndentation
        | InvalidBlockScalarIndent
        | InvalidQuotedScalarIndent
        | InvalidFlowScalarIndent => "the indentation is wrong",
        ExpectedNodeContent => "expected a value",
        CommentNotSeparated => "a comment needs a space before its `#`",
        CommentInterceptedScalar => "a comment interrupts a value of several lines",
        BomInsideDocument => {
            "a byte-order mark is in the middle of the text; were two files joined?"
        }
        ExpectedDocumentStart | InvalidDocumentEnd => {
            "text follows the end of a document; check the indentation, or put `---` before it"
        }
        _ => "this cannot be read; check the indentation and the quotes",
    };
    let space = foreign_space(text).map(|why| format!("; the text {why}"));
    format!("invalid YAML: {cause}{}", space.unwrap_or_default())
}

/// Names a character that looks like a space, and that YAML takes for part of a word.
pub fn foreign_space(text: &str) -> Option<String> {
    let space = text.chars().find(|c| c.is_whitespace() && !c.is_ascii())?;
    Some(format!("has the character U+{:04X}, which is not a space in YAML", u32::from(space)))
}
