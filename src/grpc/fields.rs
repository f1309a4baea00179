//! Steps through the fields of an encoded protobuf message, without decoding or copying them.

use tonic::Status;

// How a field's value is written.
pub const VARINT: usize = 0;
pub const FIXED_64: usize = 1;
pub const WITH_LENGTH: usize = 2;
pub const FIXED_32: usize = 5;

pub struct Field<'a> {
    pub number: usize,
    pub value: &'a mut [u8],
    /// The number above three bits for the type, seven bits to a byte, lowest first.
    tag: &'a mut [u8],
}

impl Field<'_> {
    pub fn is_with_length(&self) -> bool {
        self.tag.first().is_some_and(|lowest| usize::from(lowest & 0b111) == WITH_LENGTH)
    }

    /// Renumbers a field below 15 as 15. No request has such a field, so the decoder skips it.
    pub fn hide(self) {
        if let Some(lowest) = self.tag.first_mut() {
            *lowest |= 15 << 3;
        }
    }
}

/// Takes the first field off `message`.
pub fn take<'a>(message: &mut &'a mut [u8]) -> Result<Option<Field<'a>>, Status> {
    if message.is_empty() {
        return Ok(None);
    }
    let (number_and_type, tag) = take_varint(message)?;
    let value = match number_and_type & 0b111 {
        VARINT => take_varint(message)?.1,
        FIXED_64 => take_bytes(message, 8)?,
        WITH_LENGTH => take_varint(message).and_then(|(length, _)| take_bytes(message, length))?,
        FIXED_32 => take_bytes(message, 4)?,
        _ => return Err(malformed()),
    };
    Ok(Some(Field { number: number_and_type >> 3, value, tag }))
}

/// The key of a map's entry. Of several, the last counts, as it does for the decoder.
pub fn key_of(mut entry: &mut [u8]) -> Result<&[u8], Status> {
    let mut key: &[u8] = &[];
    while let Some(field) = take(&mut entry)? {
        if field.number == 1 {
            key = field.value;
        }
    }
    Ok(key)
}

fn take_varint<'a>(message: &mut &'a mut [u8]) -> Result<(usize, &'a mut [u8]), Status> {
    let mut rest: &[u8] = message;
    let value = prost::decode_length_delimiter(&mut rest).map_err(|_| malformed())?;
    let length = message.len() - rest.len();
    Ok((value, take_bytes(message, length)?))
}

fn take_bytes<'a>(message: &mut &'a mut [u8], length: usize) -> Result<&'a mut [u8], Status> {
    message.split_off_mut(..length).ok_or_else(malformed)
}

pub fn malformed() -> Status {
    Status::invalid_argument("the request is not well-formed protobuf")
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*};
    use prost::Message;

    use super::*;
    use crate::{grpc::proto::ExternalGrpcNode, testing::seeded};

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn hiding_a_field_changes_nothing_else(id: String, labels in vec(any::<(String, String)>(), 0..4)) {
            let bare = ExternalGrpcNode { provider_id: id, ..Default::default() };
            let mut bytes = ExternalGrpcNode { labels: labels.into_iter().collect(), ..bare.clone() }.encode_to_vec();
            let mut rest = bytes.as_mut_slice();
            while let Some(field) = take(&mut rest).unwrap() {
                if field.number == 3 {
                    field.hide();
                }
            }
            prop_assert_eq!(ExternalGrpcNode::decode(bytes.as_slice()), Ok(bare));
        }

        #[test]
        fn any_bytes_give_an_error_or_a_field_within_them(mut bytes in vec(any::<u8>(), 1..24)) {
            let (length, mut rest) = (bytes.len(), bytes.as_mut_slice());
            match take(&mut rest) {
                Ok(field) => prop_assert!(field.unwrap().value.len() + rest.len() < length),
                Err(status) => prop_assert_eq!(status.code(), tonic::Code::InvalidArgument),
            }
        }
    }
}
