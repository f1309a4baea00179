//! Groups that one entry of `clouds` selects together.

use async_trait::async_trait;
use futures::future::join_all;

use super::Model;
use crate::cloud::{Cloud, CloudError, Found, Idle, Listing, Reading};

#[derive(Clone)]
pub struct Account(pub Vec<Model>);

#[async_trait]
impl Cloud for Account {
    /// Trouble with the first group fails the listing, and trouble with another only that group.
    async fn list(&self, _: &Idle, found: Found<'_>) -> Result<Listing, CloudError> {
        let read = async |(index, model): (usize, &Model)| match model.read(model.name).await.transpose()? {
            Err(error) if index == 0 => Some(error),
            result => {
                found(model.name, result);
                None
            }
        };
        let error = join_all(self.0.iter().enumerate().map(read)).await.into_iter().flatten().next();
        error.iter().for_each(|error| self.0.iter().for_each(|model| model.read_was_spoilt(error)));
        error.map_or(Ok(Listing::default()), Err)
    }

    async fn read(&self, group: &str) -> Reading {
        match self.0.iter().find(|model| model.name == group) {
            Some(model) => model.read(group).await,
            None => Ok(None),
        }
    }
}
