//! The tables, as the migrations leave them.

diesel::table! {
    projects (name) {
        name -> Text,
        repo -> Text,
        settings -> Text,
        paused -> Bool,
        version -> BigInt,
        create_time -> Timestamptz,
        update_time -> Timestamptz,
        learned_hosts -> Array<Text>,
        is_removed -> Bool,
        follows_settings -> Bool,
    }
}

diesel::table! {
    tasks {
        id -> BigInt,
        project -> Text,
        request_id -> Nullable<Text>,
        body -> Text,
        progress -> Json,
        state -> Text,
        reason_code -> Text,
        phase -> Text,
        rank -> Timestamptz,
        not_before -> Nullable<Timestamptz>,
        worker -> Text,
        jobs -> Integer,
        jobs_at_replan -> Integer,
        job_stopping -> Nullable<Bool>,
        branch -> Text,
        checkpoint_upload -> Nullable<BigInt>,
        end_time -> Nullable<Timestamptz>,
        pr_number -> Nullable<Integer>,
        pr_branch -> Nullable<Text>,
        pr_url -> Nullable<Text>,
        issue_number -> Nullable<Integer>,
        base -> Text,
        delivered_commit -> Text,
        conversation_upload -> Nullable<BigInt>,
        campaign -> Nullable<Text>,
        race_id -> Nullable<BigInt>,
        change_time -> Timestamptz,
        merge_queue_time -> Nullable<Timestamptz>,
    }
}

diesel::table! {
    task_texts (task_id) {
        task_id -> BigInt,
        text -> Text,
    }
}

diesel::table! {
    jobs (task_id, number) {
        task_id -> BigInt,
        number -> Integer,
        key -> BigInt,
        project -> Text,
        round -> Integer,
        phase -> Text,
        worker -> Text,
        agent -> Nullable<Text>,
        prompt -> Nullable<Text>,
        start_time -> Timestamptz,
        renew_time -> Timestamptz,
        log_bytes -> BigInt,
        end_time -> Nullable<Timestamptz>,
        outcome -> Nullable<Text>,
        message -> Text,
        log_footer -> Text,
        cost_usd -> Nullable<Double>,
        input_tokens -> Nullable<BigInt>,
        output_tokens -> Nullable<BigInt>,
        allowance_usd -> Nullable<Double>,
    }
}

diesel::table! {
    events (task_id, sequence) {
        task_id -> BigInt,
        sequence -> Integer,
        kind -> Text,
        message -> Text,
        author -> Text,
        round -> Integer,
        phase -> Text,
        job -> Integer,
        details -> Json,
        time -> Timestamptz,
    }
}

diesel::table! {
    artefacts (task_id, name) {
        task_id -> BigInt,
        name -> Text,
        content -> Binary,
    }
}

diesel::table! {
    requests (task_id, request_id) {
        task_id -> BigInt,
        request_id -> Text,
        directive -> Text,
        answer -> Nullable<Binary>,
        refusal -> Nullable<Json>,
    }
}

diesel::table! {
    log_chunks (task_id, job, end_offset) {
        task_id -> BigInt,
        job -> Integer,
        end_offset -> BigInt,
        text -> Text,
    }
}

diesel::table! {
    upload_parts (task_id, upload, part) {
        task_id -> BigInt,
        upload -> BigInt,
        part -> Integer,
        data -> Binary,
        create_time -> Timestamptz,
        is_kept -> Bool,
    }
}

diesel::table! {
    outbox {
        id -> BigInt,
        project -> Text,
        task_id -> BigInt,
        round -> Integer,
        kind -> Text,
        payload -> Jsonb,
        key -> Nullable<Text>,
        version -> BigInt,
        tries -> Integer,
        due_time -> Timestamptz,
        held_until -> Timestamptz,
        create_time -> Timestamptz,
    }
}

diesel::table! {
    forge_threads (project, is_pull, number) {
        project -> Text,
        is_pull -> Bool,
        number -> Integer,
        comment_id -> BigInt,
        labelling_id -> BigInt,
    }
}

diesel::table! {
    forge_cursors (project, of_pulls) {
        project -> Text,
        of_pulls -> Bool,
        since -> Timestamptz,
        move_time -> Timestamptz,
    }
}

diesel::table! {
    schedules (name) {
        name -> Text,
        project -> Text,
        definition -> Binary,
        next_time -> Nullable<Timestamptz>,
        last_task_id -> Nullable<BigInt>,
    }
}

diesel::table! {
    tokens (name) {
        name -> Text,
        role -> Text,
        projects -> Array<Text>,
        sha256 -> Binary,
        create_time -> Timestamptz,
        expire_time -> Nullable<Timestamptz>,
        revoke_time -> Nullable<Timestamptz>,
    }
}

diesel::table! {
    audit {
        id -> BigInt,
        token -> Text,
        method -> Text,
        subject -> Text,
        outcome -> Text,
        address -> Text,
        time -> Timestamptz,
    }
}

diesel::table! {
    workers (name) {
        name -> Text,
        instance -> Text,
        session -> Nullable<BigInt>,
        description -> Binary,
        drain -> Nullable<Binary>,
        seen_time -> Timestamptz,
        process -> Text,
        job_keys -> Array<BigInt>,
    }
}

diesel::allow_tables_to_appear_in_same_query!(projects, tasks, task_texts, jobs, upload_parts, outbox);
