"""What clients say when a database is there but cannot serve. The lines are model-made."""

from pathlib import Path

import pytest

from mendd.crash.read import read_crash
from support.lessons import log_of

OUTAGES = """\
redis.exceptions.ReadOnlyError: You can't write against a read only replica.
redis.exceptions.BusyLoadingError: Redis is loading the dataset in memory
redis.exceptions.ResponseError: MISCONF Redis is configured to save RDB snapshots, but it's
redis.exceptions.ResponseError: NOREPLICAS Not enough good replicas to write.
redis.exceptions.ResponseError: BUSY Redis is busy running a script.
redis.exceptions.ClusterDownError: Hash slot not served
redis.sentinel.MasterNotFoundError: No master found for 'main'
kombu.exceptions.OperationalError: Link with MASTER is down and replica-serve-stale-data is set
kombu.exceptions.OperationalError: command not allowed when used memory > 'maxmemory'.
ReplyError: READONLY You can't write against a read only replica.
ReplyError: LOADING Valkey is loading the dataset in memory
ReplyError: CLUSTERDOWN The cluster is down
ClusterAllFailedError: Failed to refresh slots cache.
MaxRetriesPerRequestError: Reached the max retries per request limit (which is 20).
Error: Connection is closed.
psycopg.errors.ReadOnlySqlTransaction: cannot execute INSERT in a read-only transaction
psycopg.errors.SerializationFailure: canceling statement due to conflict with recovery
psycopg2.OperationalError: FATAL:  the database system is in recovery mode
psycopg2.OperationalError: SSL SYSCALL error: EOF detected
django.db.utils.InternalError: cannot execute UPDATE in a read-only transaction
django.db.utils.InterfaceError: connection already closed
pymysql.err.OperationalError: (1290, 'The MySQL server is running with the --read-only option')
MySQLdb.OperationalError: (1792, 'Cannot execute statement in a READ ONLY transaction.')
sqlalchemy.exc.OperationalError: (MySQLdb.OperationalError) (1053, 'Server shutdown in progress')
sqlalchemy.exc.OperationalError: (1047, 'WSREP has not yet prepared node for application use')
pyodbc.ProgrammingError: Failed to update database "shop" because the database is read-only.
pymongo.errors.NotPrimaryError: not primary, full error: {'ok': 0.0, 'code': 10107}
pymongo.errors.AutoReconnect: db:27017: [Errno 0] Error
pymongo.errors.OperationFailure: operation was interrupted {'codeName': 'PrimarySteppedDown'}
MongoServerError: not primary"""
BUGS = """\
redis.exceptions.ResponseError: WRONGTYPE Operation against a key holding the wrong kind of value
redis.exceptions.DataError: Invalid input of type: 'NoneType'.
psycopg.errors.UndefinedColumn: column "readonly" does not exist
django.db.utils.IntegrityError: null value in column "id" violates not-null constraint
pymongo.errors.DuplicateKeyError: E11000 duplicate key error
AttributeError: 'Row' object attribute 'id' is read-only
ValueError: assignment destination is read-only
KeyError: 'READONLY You cannot'"""


def cause_of(error):

    return read_crash(log_of(error).encode(), root=Path("/srv/app"), exit_status=1).cause


@pytest.mark.parametrize("error", OUTAGES.split("\n"))
def test_a_database_that_cannot_serve_is_the_environments_fault(error):
    assert cause_of(error) == "environment"


@pytest.mark.parametrize("error", BUGS.split("\n"))
def test_a_wrong_request_is_the_codes_fault(error):
    assert cause_of(error) == "code"
