import pytest

from accel_actions.errors import BadInput
from accel_actions.job import Job
from accel_actions.setup.env_lines import ASSIGNMENTS
from accel_actions.setup.user_variables import apply

START = {"HOME": "/home/me", "PATH": "/bin", "LD_LIBRARY_PATH": "/sdk/lib", "CUDA_PATH": "/old", "MY_PATH": "/m"}
START["EMPTY"] = ""


def applied(text):
    job = Job(START)
    apply(ASSIGNMENTS.parse(text), job, is_final=True)
    return job.variables


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("LD_LIBRARY_PATH=/extra", "/extra:/sdk/lib"),
        ("LD_LIBRARY_PATH=$LD_LIBRARY_PATH:/extra", "/sdk/lib:/extra"),
        ('LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+"$LD_LIBRARY_PATH:"}"/extra"', "/sdk/lib:/extra"),
        ("LD_LIBRARY_PATH=/a:$EMPTY", "/a:/sdk/lib"),
        ("LD_LIBRARY_PATH='$HOME/x'", "$HOME/x:/sdk/lib"),
        ("PATH=$PATH:/extra", "/extra:/bin"),
        ("A=$CUDA_PATH", "/old"),
        ('A="--data=${CUDA_PATH} -I$CUDA_PATH/include"', "--data=/old -I/old/include"),
        ("A=-Wl,-rpath,$ORIGIN/lib", "-Wl,-rpath,$ORIGIN/lib"),
        ("A=$2b$12$abc", "$2b$12$abc"),
        ("A='it's $(all) \"text\" \\'", 'it\'s $(all) "text" \\'),
        ('export LD_LIBRARY_PATH="/a${LD_LIBRARY_PATH:+:${LD_LIBRARY_PATH}}"', "/a:/sdk/lib"),
        ("LD_LIBRARY_PATH=/a:${LD_LIBRARY_PATH:-}", "/a:/sdk/lib"),
        ("LD_LIBRARY_PATH=${UNSET:-/usr}/lib:$ORIGIN/../lib", "/usr/lib:$ORIGIN/../lib:/sdk/lib"),
        ("LD_LIBRARY_PATH=", ""),
        ("LD_LIBRARY_PATH=\nLD_LIBRARY_PATH=/only", "/only"),
        ("PATH=$HOME/bin:~/tools:$PATH", "/home/me/bin:/home/me/tools:/bin"),
        ("PATH=", "/bin"),
        ("PYTHONPATH=src:$PYTHONPATH", "src"),
        ("MY_PATH=/n:$MY_PATH", "/n:/m"),
        ("CUDA_PATH=/new", "/new"),
        ("A=~/models", "/home/me/models"),
        ('A="${HOME}/my models"', "/home/me/my models"),
        ("A='$HOME/models'", "$HOME/models"),
        ("A=pa$HOME#word", "pa$HOME#word"),
        ("A=--flag=1 --other=2 -DX=3", "--flag=1 --other=2 -DX=3"),
        ('A="-j8 V=1 # all"', "-j8 V=1 # all"),
    ],
)
def test_values(text, value):
    assert applied(text)[text.partition("=")[0].split()[-1]] == value


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ("A=hunter2 B=1", "line 1 looks like two assignments"),
        ('A="hunter2" B="1"', "line 1 looks like two assignments"),
        ("\nA=hunter2  # the default", "line 2 ends in a comment"),
        ('A="hunter2" # why', "ends in a comment"),
        ("A='hunter2' B='1'", "two assignments"),
        ('A="hunter2" \\', "backslash"),
        (r"A=hunter2\;8.6", "backslash"),
        ('A="$(which hunter2)"', "needs a shell"),
        ("PATH=`pwd`/hunter2:$PATH", "needs a shell"),
        ("A=${HOME%/*}/hunter2", "needs a shell"),
        ("PATH=$EMPTY/hunter2", "not set"),
        ("A= # hunter2", "ends in a comment"),
        ("PATH=$TYPO/hunter2", r"PATH uses \$TYPO, which is not set"),
        ("XLA_FLAGS=--hunter2 $XLA_FLAGS", "would not be expanded"),
    ],
)
def test_refusals_do_not_show_the_value(text, reason):
    with pytest.raises(BadInput, match=reason) as raised:
        applied(text)
    assert "hunter2" not in str(raised.value)
