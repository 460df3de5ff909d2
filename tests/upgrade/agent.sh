# shellcheck shell=sh
# The agent of the recorded tasks. A task's title says where it is to stop, and the reply "Go on" lets it finish.
prompt=$(cat)
artefact() { printf '%s\n' "$2" >"$DROVER_TASK_DIR/$1"; }

case $DROVER_PHASE:$prompt in
  refine:*"Go on"*) artefact plan/prd.json '{"problem": "No work", "acceptance": ["The work is there"]}' ;;
  refine:*"asks a question"*) artefact plan/prd.json '{"problem": "No work", "open_questions": ["Which work?"]}' ;;
  refine:*) artefact plan/prd.json '{"problem": "No work", "acceptance": ["The work is there"]}' ;;
  plan:*)
    artefact plan/plan.md "Write work.txt."
    artefact plan/context.json '{"steps": [{"id": "S1", "acceptance": ["The work is there"]}]}'
    ;;
  implement:*"Go on"* | implement:*"Unfinished work"*) rm -f broken && echo rest >>work.txt ;;
  implement:*"fails its check"*) echo half | tee broken >work.txt ;;
  implement:*"touches a protected file"*) echo whole | tee Jenkinsfile >work.txt ;;
  implement:*"running as its worker is killed"*) echo half >work.txt && sleep 600 ;;
  implement:*) echo "task $DROVER_TASK_ID" >>work.txt ;;
  review:*)
    artefact review/review.json '{"verdict": "approve",
      "criteria": [{"criterion": "The work is there", "met": true, "evidence": "work.txt has a line"}]}'
    ;;
esac
