//! The bytes of checkpoints and transcripts. Parts are stored one by one, outside any transaction. An upload takes
//! effect only when the engine records its id in the task.

use diesel::prelude::*;

use super::{Query, Result, Store, schema::upload_parts};
use crate::server::model::TaskId;

impl Store {
    pub async fn put_upload_part(&self, task: TaskId, upload: i64, part: i32, data: &[u8]) -> Result<()> {
        use upload_parts as row;
        let values = (row::task_id.eq(task.0), row::upload.eq(upload), row::part.eq(part), row::data.eq(data));
        diesel::insert_into(row::table).values(values).run(self.call("put_upload_part")).await?;
        Ok(())
    }

    pub async fn upload_part(&self, task: TaskId, upload: i64, part: i32) -> Result<Option<Vec<u8>>> {
        let query = upload_parts::table.find((task.0, upload, part)).select(upload_parts::data);
        query.row(self.call("upload_part")).await
    }
}
