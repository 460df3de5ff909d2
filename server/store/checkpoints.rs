//! The bytes of checkpoints. Parts arrive one by one, outside any transaction, and count once the engine names them.

use diesel::prelude::*;
use diesel_async::RunQueryDsl;

use super::{Result, Store, schema::checkpoints};
use crate::pipeline::TaskId;

impl Store {
    pub async fn put_checkpoint_part(&self, task: TaskId, upload: i64, part: i32, data: &[u8]) -> Result<()> {
        use checkpoints as row;
        let values = (row::task_id.eq(task.0), row::upload.eq(upload), row::part.eq(part), row::data.eq(data));
        diesel::insert_into(row::table).values(values).execute(&mut self.connection().await?).await?;
        Ok(())
    }

    pub async fn checkpoint_part(&self, task: TaskId, upload: i64, part: i32) -> Result<Option<Vec<u8>>> {
        let query = checkpoints::table.find((task.0, upload, part)).select(checkpoints::data);
        Ok(query.first(&mut self.connection().await?).await.optional()?)
    }
}
