"""Running jobs through HTTP."""

from tests.support.waiting import eventually

WAIT = {"Prefer": "wait=30"}
FINAL = {"succeeded", "failed", "cancelled"}


def submit(http, body):
    """The id of the accepted job."""
    response = http.post("/v1/jobs", json=body)
    assert response.status_code in (200, 202), response.text
    return response.json()["id"]


def finished(http, job_id, seconds=600):
    """The job once it has ended, in whichever way."""

    def ended():
        job = http.get(f"/v1/jobs/{job_id}", headers=WAIT).raise_for_status().json()
        return job if job["status"] in FINAL else None

    return eventually(ended, seconds)


def fit(http, body):
    """The job, which must succeed."""
    job = finished(http, submit(http, body))
    assert job["status"] == "succeeded", job["error"]
    return job
