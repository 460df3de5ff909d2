# shellcheck shell=sh
# The scripted agent, run as `sh agent.sh FOLDER`. It keeps its prompt, then runs the script that the test gave
# for this phase and try, or else does the usual. Scripts may use the variables and functions below.

AGENT=$1
run=$AGENT/runs/$DROVER_TASK_ID.$DROVER_PHASE
TRY=1
while [ -e "$run.$TRY" ]; do TRY=$((TRY + 1)); done
cat >"$run.$TRY"

# artefact NAME TEXT
artefact() { printf '%s\n' "$2" >"$DROVER_TASK_DIR/$1"; }

# prd [QUESTIONS], plan [QUESTIONS]: the inside of a JSON list.
prd() {
  artefact plan/prd.json '{"problem": "Problem '$TRY'", "acceptance": ["The work is there"], "open_questions": ['"${1:-}"']}'
}

plan() {
  artefact plan/plan.md "Plan $TRY: write work.txt."
  artefact plan/context.json '{"files": [{"path": "work.txt", "action": "create"}], "open_questions": ['"${1:-}"'],
    "steps": [{"id": "S1", "summary": "Write it, version '$TRY'", "acceptance": ["work.txt has a line"]}]}'
}

# review VERDICT MET EVIDENCE
review() {
  artefact review/review.json '{"verdict": "'"$1"'", "findings": [],
    "criteria": [{"criterion": "The work is there", "met": '"$2"', "evidence": "'"$3"'"}]}'
}

usual() {
  case $DROVER_PHASE in
    refine) prd "" ;;
    plan) plan "" ;;
    implement) echo "try $TRY" >>work.txt ;;
    review) review approve true "work.txt has a line" ;;
  esac
}

# Holds the agent until the test opens the gate.
gate() {
  note "$1" $$
  until [ -e "$AGENT/notes/$1.open" ]; do sleep 0.02; done
}

# note NAME TEXT: tells the test something.
note() { echo "$2" >"$AGENT/notes/$1.$$" && mv "$AGENT/notes/$1.$$" "$AGENT/notes/$1"; }

# Starts a process in a session of its own that ignores every polite signal, and notes its id as "daemon".
daemon() {
  setsid sh -c "trap '' TERM INT HUP; : >'$AGENT/notes/up'; while :; do sleep 1; done" </dev/null >/dev/null 2>&1 &
  until [ -e "$AGENT/notes/up" ]; do sleep 0.02; done
  note daemon $!
}

# result COST: the last event of an agent whose output is Claude Code's.
result() {
  echo '{"type":"result","subtype":"success","is_error":false,"result":"Done.","total_cost_usd":'"$1"',"usage":{"input_tokens":1000,"output_tokens":50}}'
}

for script in "$DROVER_PHASE.$TRY" "$DROVER_PHASE" any; do
  if [ -e "$AGENT/scripts/$script" ]; then
    # shellcheck source=/dev/null
    . "$AGENT/scripts/$script"
    exit
  fi
done
usual
