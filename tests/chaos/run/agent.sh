# shellcheck shell=sh
# The chaos run's agent and check: `sh agent.sh RECORDS [check]`. Both keep a record that drover never sees.
# A task's title names the agent's manner.
set -e
RECORDS=$1
record() { echo "$*" >>"$RECORDS/journal"; }

# record_commit WORD: names the commit only if the files are that commit's.
record_commit() {
  git --no-optional-locks diff --quiet HEAD
  record "$1" "$DROVER_TASK_ID" "$(git rev-parse HEAD)"
}

if [ "${2:-}" = check ]; then
  sh check.sh
  record_commit checked
  exit
fi

read -r RUN </proc/sys/kernel/random/uuid
PROMPT=$(cat)
printf '%s\n' "$PROMPT" >"$RECORDS/prompts/$RUN"
record began "$RUN" "$DROVER_TASK_DIR"

SAID=0
say() {
  until=$((SAID + $1))
  while [ $SAID -lt $until ]; do
    SAID=$((SAID + 1))
    echo "run $RUN line $SAID"
  done
}
first_time() { [ ! -e "$RECORDS/once/$DROVER_TASK_ID" ] && : >"$RECORDS/once/$DROVER_TASK_ID"; }
artefact() { printf '%s\n' "$2" >"$DROVER_TASK_DIR/$1"; }

# Leaves a commit that fails anywhere, or one that passes only beside an ignored file.
be_careless() {
  if [ $((DROVER_TASK_ID % 3)) = 0 ]; then
    echo yes >broken
  else
    mkdir -p build
    echo true >build/helper.sh
    echo '. build/helper.sh' >"uses-$DROVER_TASK_ID.sh"
  fi
}

implement() {
  echo "$RUN" >>"work-$DROVER_TASK_ID.txt"
  rm -f broken "uses-$DROVER_TASK_ID.sh"
  # A new test makes the other candidates run against it.
  if [ "${DROVER_CANDIDATE:-}" = 2 ]; then mkdir -p tests && echo "$RUN" >>"tests/$DROVER_TASK_ID.txt"; fi
  case $PROMPT in
    *"manner: slow"*) for _ in 1 2 3 4 5 6; do sleep 0.25 && say 5; done ;;
    *"manner: loud"*) say 2000 ;;
    *"manner: failing"*) if first_time; then record ended "$RUN" "$SAID" && exit 3; fi ;;
    *"manner: careless"*) if first_time; then be_careless; fi ;;
    *"manner: forking"*)
      trap '' TERM INT HUP
      setsid sleep 3600 </dev/null >/dev/null 2>&1 &
      sleep 0.5
      ;;
    *"manner: held"*)
      echo "$DROVER_TASK_DIR" >"$RECORDS/held"
      until [ -e "$RECORDS/released" ]; do sleep 0.05; done
      ;;
  esac
}

say 3
case $DROVER_PHASE in
  refine) artefact plan/prd.json '{"problem": "No work", "acceptance": ["The work is there"], "open_questions": []}' ;;
  plan)
    artefact plan/plan.md "Write the work."
    artefact plan/context.json '{"files": [{"path": "area-'$((DROVER_TASK_ID % 2))'", "action": "create"}],
      "steps": [{"id": "S1", "summary": "Write it", "acceptance": ["The work is there"]}], "open_questions": []}'
    ;;
  implement) implement ;;
  race-judge)
    last=$(printf '%s\n' "$PROMPT" | sed -n 's/^Candidate \([0-9]\): see.*/\1/p' | tail -n 1)
    artefact review/race-judge.json '{"winner": '"$last"', "reason": "It is the last"}'
    ;;
  review)
    artefact review/review.json '{"verdict": "approve", "findings": [],
      "criteria": [{"criterion": "The work is there", "met": true, "evidence": "Its file has a line"}]}'
    record_commit reviewed
    ;;
esac
say 2
record ended "$RUN" "$SAID"
