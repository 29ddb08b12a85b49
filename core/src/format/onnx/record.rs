//! Records: protobuf messages that are decoded in place, and rewritten field by field.

use buffa::encoding::{Tag, WireType, decode_varint, skip_field};
use buffa::types::{put_float_field, put_int64_field, put_len_delimited_header, put_string_field};
use buffa::{DecodeError, DecodeOptions, EncodeSink, MessageView, Rope};
use bytes::Bytes;

use super::Result;
use super::schema::field::entry::{KEY, VALUE};
use crate::format::atomic::write_segments;
use crate::format::segment::Segment;

/// Decodes one record without copying it.
pub(super) fn view<'a, V: MessageView<'a>>(record: &'a [u8]) -> Result<V> {
    // The default budget is too small for a million nodes. Views stay proportional to the file.
    Ok(DecodeOptions::new().with_element_memory_limit(usize::MAX).decode_view(record)?)
}

/// One field of an encoded record.
pub(super) struct Field<'a> {
    pub(super) number: u32,
    /// The field with its tag.
    pub(super) encoded: &'a [u8],
    /// What a string, a nested record or a packed list holds.
    pub(super) payload: Option<&'a [u8]>,
}

/// The fields of `record`, known or not, in order.
pub(super) fn fields(mut record: &[u8]) -> impl Iterator<Item = Result<Field<'_>, DecodeError>> {
    std::iter::from_fn(move || {
        let start = std::mem::take(&mut record);
        (!start.is_empty()).then(|| {
            let mut rest = start;
            let tag = Tag::decode(&mut rest)?;
            let mut value = rest;
            skip_field(tag, &mut rest)?;
            let mut payload = None;
            if tag.wire_type() == WireType::LengthDelimited {
                let length = decode_varint(&mut value)?;
                payload = Some(&value[..length as usize]);
            }
            record = rest;
            Ok(Field { number: tag.field_number(), encoded: &start[..start.len() - rest.len()], payload })
        })
    })
}

/// A record being written. It refers to large fields, such as weights, and does not copy them.
pub(super) struct Record {
    /// All up to the last computed tensor. Most records have none.
    head: Vec<Segment>,
    rope: Rope,
}

impl Record {
    /// The size from which a field is referred to.
    const SHARED: usize = 1024;

    pub(super) fn new() -> Self {
        Self { head: Vec::new(), rope: Rope::with_min_segment(Self::SHARED) }
    }

    /// All of `carried`.
    pub(super) fn of(carried: &Bytes) -> Self {
        let mut record = Self::new();
        record.copy(carried, carried);
        record
    }

    /// All of `carried` but the fields numbered `replaced`.
    pub(super) fn without(carried: &Bytes, replaced: &[u32]) -> Result<Self> {
        Self::filtered(carried, |field| !replaced.contains(&field.number))
    }

    /// The fields of `carried` for which `keep` holds.
    pub(super) fn filtered(carried: &Bytes, keep: impl Fn(&Field<'_>) -> bool) -> Result<Self> {
        let mut record = Self::new();
        for field in fields(carried) {
            let field = field?;
            if keep(&field) {
                record.copy(carried, field.encoded);
            }
        }
        Ok(record)
    }

    /// Appends encoded fields, which are a `part` of `whole`.
    pub(super) fn copy(&mut self, whole: &Bytes, part: &[u8]) {
        if part.len() < Self::SHARED {
            self.rope.put_slice(part)
        } else {
            self.rope.put_shared(whole.slice_ref(part))
        }
    }

    pub(super) fn int(&mut self, number: u32, value: i64) {
        put_int64_field(number, value, &mut self.rope);
    }

    pub(super) fn float(&mut self, number: u32, value: f32) {
        put_float_field(number, value, &mut self.rope);
    }

    pub(super) fn text(&mut self, number: u32, text: &str) {
        put_string_field(number, text, &mut self.rope);
    }

    /// Starts a field whose `length` in bytes is to follow.
    pub(super) fn header(&mut self, number: u32, length: usize) {
        put_len_delimited_header(number, length as u64, &mut self.rope);
    }

    pub(super) fn bytes(&mut self, number: u32, bytes: &Bytes) {
        self.header(number, bytes.len());
        self.copy(bytes, bytes);
    }

    /// Like [`bytes`](Self::bytes), for data that may not be computed yet.
    pub(super) fn data(&mut self, number: u32, data: Segment) {
        self.header(number, data.len());
        self.push(data);
    }

    fn push(&mut self, segment: Segment) {
        match segment {
            Segment::Bytes(bytes) => self.rope.put_shared(bytes),
            Segment::Computed(_) => {
                self.head = std::mem::replace(self, Self::new()).into_segments();
                self.head.push(segment);
            }
        }
    }

    /// Appends a key with its value to a list of such entries.
    pub(super) fn entry(&mut self, number: u32, key: &str, value: &str) {
        let mut entry = Self::new();
        entry.text(KEY, key);
        entry.text(VALUE, value);
        self.nest(number, entry);
    }

    pub(super) fn nest(&mut self, number: u32, record: Self) {
        self.header(number, record.len());
        self.append(record);
    }

    /// Appends the fields of `record`.
    pub(super) fn append(&mut self, record: Self) {
        for segment in record.head {
            self.push(segment);
        }
        for bytes in record.rope.into_segments() {
            self.rope.put_shared(bytes);
        }
    }

    pub(super) fn len(&self) -> usize {
        self.head.iter().map(Segment::len).sum::<usize>() + self.rope.len()
    }

    pub(super) fn into_segments(mut self) -> Vec<Segment> {
        self.head.extend(self.rope.into_segments().into_iter().map(Segment::Bytes));
        self.head
    }

    pub(super) fn into_bytes(self) -> Bytes {
        if self.head.is_empty() {
            return self.rope.to_contiguous_bytes();
        }
        let mut bytes = Vec::with_capacity(self.len());
        write_segments(&mut bytes, &self.into_segments()).expect("writing to memory cannot fail");
        bytes.into()
    }
}
