#!/bin/bash
# Gives dbt a virtual environment of its own, since it cannot share Airflow's pins.
#
# MWAA sources this file on every component, and kills the container if the shell fails or takes
# 295 s. So it sets no shell option, the work runs in a child with a time limit, and a failure is
# left in a log for the first dbt task to quote.

export WEIRLINE_DBT_VENV="${WEIRLINE_DBT_VENV:-${AIRFLOW_HOME:-$HOME}/dbt-venv}"

weirline_pins() {
  cat <<'PINS'
@PINS@
PINS
}

weirline_build() {
  local venv="$WEIRLINE_DBT_VENV" limit="${WEIRLINE_DBT_BUILD_SECONDS:-270}" status=0
  if [ -e "$venv" ]; then
    echo "$venv holds other packages. Remove it, or unset WEIRLINE_DBT_VENV."
    return 1
  fi
  # pip would count what it finds on Airflow's PYTHONPATH as installed.
  # It cannot be told to leave a package out, so the requirement is struck from what asks for it
  # before pip looks for the dependencies of the rest.
  weirline_pins | env -u PYTHONPATH -u PIP_CONSTRAINT -u PIP_USER timeout -k 5 "$limit" bash -ec '
    python3 -m venv "$1"
    cat > "$1/pins.txt"
    install=("$1/bin/python" -m pip install --no-cache-dir --disable-pip-version-check)
    "${install[@]}" --no-deps -r "$1/pins.txt"
    sed -i -E "/^Requires-Dist: (@EXCLUDED@)([^-_.[:alnum:]]|$)/d" "$1"/lib/*/site-packages/*/METADATA
    "${install[@]}" -r "$1/pins.txt"
    mv "$1/pins.txt" "$1/requirements.txt"
  ' build "$venv" || status=$?
  case $status in
    0) return 0 ;;
    124 | 137) echo "Stopped after $limit s. Can this machine reach the package index?" ;;
  esac
  rm -rf "$venv"
  return 1
}

case "${MWAA_AIRFLOW_COMPONENT:-}" in
  worker | hybrid)
    if [ "$(sort "$WEIRLINE_DBT_VENV/requirements.txt" 2>/dev/null)" = "$(weirline_pins | sort)" ]; then
      echo "weirline: dbt's environment is already in $WEIRLINE_DBT_VENV"
    elif weirline_build > "$WEIRLINE_DBT_VENV.log" 2>&1; then
      rm -f "$WEIRLINE_DBT_VENV.log"
      echo "weirline: built dbt's environment in $WEIRLINE_DBT_VENV"
    else
      echo "weirline: ERROR: dbt's environment could not be built, so dbt tasks will fail here:"
      tail -n 40 "$WEIRLINE_DBT_VENV.log" || true
    fi
    ;;
esac
