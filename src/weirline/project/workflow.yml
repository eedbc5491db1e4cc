# Checks each pull request on the laptop stack, and comments with what it would do to the data.
# A merge goes to dev. Once dev is proved, the same commit goes to prod. Each gets a sync if only
# DAGs and dbt files differ from what it was last given, and a deploy otherwise.
# It reads these repository variables:
#
#   WEIRLINE_SOURCE       where to install weirline from: git+https://...@COMMIT, or ./PATH.whl
#   AWS_ROLE_ARN          a role that trusts the branch main by OIDC; without it, nothing deploys
#   AWS_REGION            the first environment's region
#   WEIRLINE_ENV          the first environment, by its name in weirline.toml (default: dev)
#   AWS_PREVIEW_ROLE_ARN  the stack's output PreviewRoleArn; without it, nothing is previewed
#   AWS_PROD_ROLE_ARN     a role that trusts the GitHub environment; without it, nothing is promoted
#   AWS_PROD_REGION       the second environment's region (default: AWS_REGION)
#   WEIRLINE_PROD_ENV     the second environment, in weirline.toml and on GitHub (default: prod)
#   WEIRLINE_PROOF_DAGS   the DAGs that must pass before a promotion, or none (default: DAGS)
name: weirline

on:
  pull_request:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

env:
  WEIRLINE_SOURCE: ${{ vars.WEIRLINE_SOURCE || '__SOURCE__' }}
  # The DAGs that a pull request must pass, in order.
  DAGS: __DAGS__

jobs:
  check:
    if: github.event_name == 'pull_request'
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install weirline
        run: &install |
          # Never by its bare name: a package of that name in an index would be someone else's.
          case "$WEIRLINE_SOURCE" in
            *://* | ./*.whl) python -m pip install "$WEIRLINE_SOURCE" ;;
            *) echo "::error::Set the repository variable WEIRLINE_SOURCE to a URL or ./PATH.whl"
               exit 1 ;;
          esac
      - name: Run the DAGs on the laptop stack
        run: |
          # These stand in for a database's tables, which a person's laptop copies instead.
          if [ -d .github/samples ]; then mkdir -p samples && cp -R .github/samples/. samples; fi
          weirline up
          # This runner has no secret of a database's, so a source's login may fail.
          checks=$(weirline doctor --json) || true
          jq -r '.[] | "\(.check): \(.detail)"' <<< "${checks:?}"
          jq -e 'all(.ok or (.check | startswith("source ")))' <<< "$checks" > /dev/null
          for dag in $DAGS; do weirline run "$dag"; done
      - if: always()
        run: weirline down

  preview:
    # Never for a fork, whose code would run with the preview's credentials.
    if: >-
      github.event_name == 'pull_request' && vars.AWS_PREVIEW_ROLE_ARN != '' &&
      github.event.pull_request.head.repo.full_name == github.repository
    runs-on: ubuntu-latest
    timeout-minutes: 45
    concurrency:
      group: preview-${{ github.event.pull_request.number }}
      cancel-in-progress: true
    permissions:
      contents: read
      id-token: write
      pull-requests: write
    env:
      TARGET: ${{ vars.WEIRLINE_ENV || 'dev' }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install weirline
        run: *install
      - uses: aws-actions/configure-aws-credentials@v6
        with:
          role-to-assume: ${{ vars.AWS_PREVIEW_ROLE_ARN }}
          aws-region: ${{ vars.AWS_REGION }}
      - name: Preview
        run: weirline preview --env "$TARGET" --markdown > "$RUNNER_TEMP/preview.md"
      - name: Comment
        if: ${{ !cancelled() }}
        env:
          GITHUB_TOKEN: ${{ github.token }}
        run: python -P -m weirline.preview.github "$RUNNER_TEMP/preview.md"

  # This job names no GitHub environment, so its role is asked to trust the branch.
  deliver:
    if: github.event_name != 'pull_request' && github.ref == 'refs/heads/main' && vars.AWS_ROLE_ARN != ''
    runs-on: ubuntu-latest
    timeout-minutes: 120
    concurrency: deliver
    permissions: &delivery-permissions
      actions: read
      contents: read
      id-token: write
    env:
      TARGET: ${{ vars.WEIRLINE_ENV || 'dev' }}
      ROLE: ${{ vars.AWS_ROLE_ARN }}
      REGION: ${{ vars.AWS_REGION }}
      PROVE: ${{ vars.AWS_PROD_ROLE_ARN != '' }}
    outputs:
      proved: ${{ steps.prove.outcome == 'success' }}
    steps: &delivery-steps
      - uses: actions/checkout@v5
        with:
          ref: ${{ github.sha }}
          fetch-depth: 0
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - name: Install weirline
        run: *install
      - name: Choose between a sync and a deploy
        id: choose
        env:
          GH_TOKEN: ${{ github.token }}
        run: |
          # The newest run that began a step "Sync TARGET" or "Deploy TARGET" says what TARGET has.
          runs=$(gh run list --workflow "$GITHUB_WORKFLOW" --branch main --limit 100 \
            --json databaseId,number,headSha,event \
            --jq '.[] | select(.event != "pull_request") | "\(.databaseId) \(.number) \(.headSha)"')
          how=deploy
          while read -r id number commit && [ -n "$id" ]; do
            last=$(gh api "repos/$GITHUB_REPOSITORY/actions/runs/$id/jobs?filter=all&per_page=100" --jq '
              [.jobs[].steps[]? | select(.name == "Sync " + env.TARGET or .name == "Deploy " + env.TARGET)
                | select(.started_at != null and .conclusion != "skipped")]
              | sort_by(.started_at) | .[-1:][] | "\(.name) \(.conclusion)"')
            # If the list ends among newer runs, this one is too old to be sure of.
            how=deploy
            if [ "$number" -gt "$GITHUB_RUN_NUMBER" ] && [ "$commit" != "$GITHUB_SHA" ]; then how=skip; fi
            case "$last" in
              "") continue ;;
              # After a deploy that did not end well, only another deploy settles the stack.
              Sync* | *" success")
                if [ "$how" = deploy ] && [ "$GITHUB_EVENT_NAME" = push ] &&
                  git diff --quiet "$commit" HEAD -- . ':!dags' ':!dbt' ':!*.md'; then
                  how=sync
                fi ;;
            esac
            break
          done <<< "$runs"
          if [ "$how" = skip ]; then echo "::notice::A newer run has gone to $TARGET, so this one does not."; fi
          echo "how=$how" >> "$GITHUB_OUTPUT"
      - uses: aws-actions/configure-aws-credentials@v6
        if: steps.choose.outputs.how != 'skip'
        with:
          role-to-assume: ${{ env.ROLE }}
          aws-region: ${{ env.REGION }}
          role-duration-seconds: 7200
      # Later runs find these two steps by their names.
      - name: Sync ${{ env.TARGET }}
        if: steps.choose.outputs.how == 'sync'
        run: weirline sync --env "$TARGET"
      - name: Deploy ${{ env.TARGET }}
        if: steps.choose.outputs.how == 'deploy'
        run: |
          weirline doctor --env "$TARGET"
          cdk=$(python -c 'from weirline.local.tools import CDK_CLI; print(CDK_CLI)')
          npx --yes "aws-cdk@$cdk" deploy -c "env=$TARGET" --require-approval never
          # A deploy of the same dbt files as the last leaves a release that was synced since live.
          weirline sync --env "$TARGET"
          if [ "$PROVE" != true ]; then weirline status --env "$TARGET" --wait 900; fi
      - name: Prove it before it is promoted
        id: prove
        if: env.PROVE == 'true' && steps.choose.outputs.how != 'skip'
        env:
          PROOF_DAGS: ${{ vars.WEIRLINE_PROOF_DAGS || env.DAGS }}
        run: |
          # The DAGs go first, since status fails on a failed run that this commit may have mended.
          if [ "$PROOF_DAGS" != none ]; then
            for dag in $PROOF_DAGS; do weirline run "$dag" --env "$TARGET"; done
          fi
          weirline status --env "$TARGET" --wait 900

  # The GitHub environment can require an approval. It is also what this job's role must trust.
  promote:
    needs: deliver
    if: >-
      github.event_name != 'pull_request' && needs.deliver.outputs.proved == 'true' &&
      vars.AWS_PROD_ROLE_ARN != ''
    runs-on: ubuntu-latest
    timeout-minutes: 120
    concurrency: promote
    environment: ${{ vars.WEIRLINE_PROD_ENV || 'prod' }}
    permissions: *delivery-permissions
    env:
      TARGET: ${{ vars.WEIRLINE_PROD_ENV || 'prod' }}
      ROLE: ${{ vars.AWS_PROD_ROLE_ARN }}
      REGION: ${{ vars.AWS_PROD_REGION || vars.AWS_REGION }}
      PROVE: "false"
    steps: *delivery-steps
