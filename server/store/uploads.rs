//! The bytes of checkpoints and transcripts. Parts arrive one by one, outside any transaction, and count once the engine
//! names them.

use diesel::prelude::*;
use diesel_async::RunQueryDsl;

use super::{Result, Store, schema::upload_parts};
use crate::server::pipeline::TaskId;

impl Store {
    pub async fn put_upload_part(&self, task: TaskId, upload: i64, part: i32, data: &[u8]) -> Result<()> {
        use upload_parts as row;
        let values = (row::task_id.eq(task.0), row::upload.eq(upload), row::part.eq(part), row::data.eq(data));
        diesel::insert_into(row::table).values(values).execute(&mut self.connection().await?).await?;
        Ok(())
    }

    pub async fn upload_part(&self, task: TaskId, upload: i64, part: i32) -> Result<Option<Vec<u8>>> {
        let query = upload_parts::table.find((task.0, upload, part)).select(upload_parts::data);
        Ok(query.first(&mut self.connection().await?).await.optional()?)
    }
}
