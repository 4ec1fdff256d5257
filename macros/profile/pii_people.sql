{#- Common given names and surnames, after the public-domain tables of the US Social Security
    Administration and Census Bureau, with the commonest of other languages. Those that are also
    everyday words or well-known places are left out. -#}
{% macro _common_names() %}
  {% set given = 'aaron abdul abigail adam adrian ahmed alan albert alberto alejandro alex alexander alexandra alexandre alfred ali
    alice alicia amanda amelia amy ana andre andrea andreas andrew andy angela ann anna anne anthony antonio arthur ashley
    barbara ben benjamin bernard betty beverly bob bobby bonnie bradley brandon brenda brian brittany bruce bryan camille carl
    carlos carmen carol caroline carolyn catherine charles charlie cheryl chloe chris christina christine christopher claire
    claudia connie craig cynthia dan daniel danielle danny dave david deborah debra denise dennis diana diane diego donald
    donna doris dorothy douglas dylan earl eddie eduardo edward elena elizabeth ellen emily emma eric erin ethan eugene eva
    evelyn fatima felix fernando frances francisco francois frank fred gabriel gary george gerald giovanni giuseppe gloria greg
    gregory hannah hans harold harry heather helen helena henry howard hugo ian irene isabel isabella isabelle ivan jack jacob
    jacqueline james jan jane janet janice jason javier jean jeff jeffrey jennifer jeremy jerry jesse jessica jim jimmy joan joao
    joe johannes john johnny jon jonathan jorge jose joseph joshua joyce juan judith judy julia julie justin karen karl
    katherine kathleen kathryn kathy kayla keith kelly kenneth kevin kim kimberly kyle larry laura lauren lawrence leo leonard
    leslie liam linda lisa lois lori louis louise lucas lucy luis luke manuel marc marco marcus margaret maria marie marilyn
    mario mark martha martin mary matt matthew megan melissa mia michael michel michelle miguel mike mildred mohamed mohammed
    monica muhammad nancy natalie nathan nicholas nick nicolas nicole noah norma oliver olivia omar oscar pablo pamela patricia
    patrick paul paula pedro peter philip philippe phillip phyllis pierre priya rachel rafael rahul ralph ramon randy raymond
    rebecca ricardo richard rick rita rob robert roberto roger ronald roy russell ruth ryan sam samantha samuel sandra sara sarah
    scott sean sergio sharon shawn shirley simon sofia sophia sophie stanley stefan stephanie stephen steve steven susan tammy
    teresa terry theresa thomas tiffany tim timothy tina todd tom tommy tony tracy travis tyler valerie victor vincent walter
    wanda wayne wei wendy william willie zachary' %}
  {% set family = 'adams allen alvarez anderson andrews armstrong bailey baker barnes bennett bryant burke burns butler campbell
    carpenter carroll carter castillo castro chavez chen clark cole coleman collins cooper cox crawford cruz cunningham daniels
    davies davis diaz dixon dubois duncan dunn edwards elliott ellis evans ferguson fernandez fischer fisher flores foster
    freeman garcia gardner gibson gomez gonzales gonzalez gordon graham griffin gutierrez hamilton hansen harper harris harrison
    hart hawkins hayes henderson hernandez herrera hicks hoffman holmes hughes hunter jackson jenkins jensen jimenez johansson
    johnson johnston jones kaplan kelley kennedy khan kumar lee lewis li liu lopez marshall martinez mason matthews mcdonald
    medina mendoza meyer miller mitchell moore morales moreno morgan morris muller munoz murphy murray myers nelson nguyen
    nichols olson ortiz owens palmer parker patel patterson payne perez perkins perry peters peterson phillips pierce porter
    powell ramirez ramos reed reyes reynolds richards richardson riley rivera roberts robertson robinson rodriguez rogers romero
    ross rossi ruiz sanchez sanders santos sato schmidt schneider shaw silva simmons simpson singh smith snyder spencer stephens
    stevens stewart sullivan suzuki taylor thompson torres tran tucker turner vargas vasquez wagner walker wallace wang ward
    warren watkins watson weaver webb weber williams willis wilson wong wright yang zhang' %}
  {% do return((given ~ ' ' ~ family).split() | join('|')) %}
{% endmacro %}


{#- Aggregates that tell how many of a column's distinct values begin or end with such a name. -#}
{% macro _people_aggregates(warehouse, column, text) %}
  {% set names = '(' ~ dex._common_names() ~ ')' %}
  {% set known = warehouse.matches.format('lower(trim(' ~ text ~ '))', '([^ ]+ ){0,2}' ~ names ~ '(,? [^ ]+){0,2}') %}
  {% do return({
    (column.name, 'spellings'): 'count(distinct nullif(' ~ text ~ ", ''))",
    (column.name, 'people'): 'count(distinct case when ' ~ known ~ ' then ' ~ text ~ ' end)',
  }) %}
{% endmacro %}
